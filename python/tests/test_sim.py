"""The simulated machine, and the crash test."""

from datetime import timedelta

import pytest

import widerow
from widerow.sim import CrashTestError, Machine, crash_test

TABLE = "CREATE TABLE IF NOT EXISTS t (k int PRIMARY KEY, v int)"


def keys(db):
    return sorted(k for (k,) in db.execute("SELECT k FROM t"))


def after_a_crash(seed, kind):
    machine = Machine(seed)
    db = machine.open()
    db.execute(TABLE)
    for k in range(20):
        db.execute("INSERT INTO t (k) VALUES (?)", [k])
        if k == 9:
            db.sync()
    machine.crash(kind)
    with pytest.raises(widerow.StorageError):
        db.execute("INSERT INTO t (k) VALUES (99)")
    assert machine.crashes == 1
    return keys(machine.open())


def test_a_power_cut_takes_only_unsynced_commits_and_a_seed_replays():
    survivors = [after_a_crash(seed, "power_cut") for seed in range(20)]
    assert survivors == [after_a_crash(seed, "power_cut") for seed in range(20)]
    assert all(10 <= len(found) and found == list(range(len(found))) for found in survivors)
    assert any(len(found) < 20 for found in survivors)
    assert after_a_crash(0, "kill") == list(range(20))


def test_calls_fail_files_rot_and_the_clock_moves():
    machine = Machine()
    db = machine.open()
    db.execute(TABLE)
    db.execute("INSERT INTO t (k) VALUES (1) USING TTL 5")
    machine.run_background(db)
    machine.fail("disk_full_copy_on_write", until_healed=True)
    with pytest.raises(widerow.StorageFullError):
        db.compact()
    machine.heal()
    assert keys(db) == [1]
    machine.move_clock(timedelta(seconds=5))
    assert keys(db) == []
    db.close()
    while machine.rot("missing") != "widerow.manifest":
        pass
    with pytest.raises(widerow.Error):
        machine.open()
    with pytest.raises(widerow.InvalidError, match="'power_cut', 'kill'"):
        machine.crash("flood")


def two_writes(step, _):
    step.db.execute("INSERT INTO t (k) VALUES (?)", [step.number])
    step.db.execute("INSERT INTO t (k) VALUES (?)", [-step.number])


def run(workload, invariant, **settings):
    return crash_test(workload, invariant, state=list, on_open=lambda db: db.execute(TABLE), **settings)


def test_a_failure_is_shrunk_to_one_step():
    with pytest.raises(CrashTestError, match="it returned False") as failure:
        run(two_writes, lambda db, _: sum(keys(db)) == 0, power_cuts=False)
    assert str(failure.value).count(" step ") == 1


def test_every_operation_crashes_in_each_call():
    some, all = (run(two_writes, lambda *_: None, seeds=1, every_operation=every) for every in (False, True))
    assert (some.runs, some.steps) == (1, 50)
    assert all.runs > 50 and all.recoveries > all.runs


def test_an_error_while_the_disk_works_is_a_failure_that_names_its_line():
    with pytest.raises(CrashTestError, match=r"while the disk works: NotFoundError, at test_sim.py:\d+"):
        run(lambda step, _: step.db.execute("SELECT * FROM missing"), lambda *_: None)


def test_ctrl_c_ends_the_test():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(interrupt, lambda *_: None, seeds=10**9)


def test_pytest_fail_is_a_failure_of_the_invariant():
    with pytest.raises(CrashTestError, match="rows are gone"):
        run(two_writes, lambda *_: pytest.fail("rows are gone"))


def test_an_async_invariant_is_refused():
    async def never_run(*_):
        raise AssertionError

    with pytest.raises(TypeError, match="async"):
        run(two_writes, never_run)
