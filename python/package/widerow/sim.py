"""A simulated machine whose power fails, for testing how an application recovers.

``kill -9`` cannot find a missing sync, since the page cache outlives the process. This disk loses whatever was not synced.
``crash_test`` runs an application through many crashes, and ``Machine`` lets a test choose each one itself.
"""

import inspect
import random
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar

from widerow import _native
from widerow.database import Database

__all__ = ["CrashTestError", "Machine", "Step", "Survived", "crash_test"]

State = TypeVar("State")
Durability = Literal["process", "sync"]
Crash = Literal["power_cut", "kill", "kill_and_evict"]
Fault = Literal[
    "disk_full",
    "disk_full_copy_on_write",
    "read_only",
    "no_descriptors",
    "interrupted",
    "io",
    "read_fails",
    "write_fails",
    "sync_fails",
]
Rot = Literal["flipped_bit", "zeroed_sector", "misplaced_sector", "truncated", "missing"]
_MILLISECOND = timedelta(milliseconds=1)


class Machine:
    """One database on a simulated disk. All that it does follows from its seed and the calls made to it."""

    def __init__(self, seed: int = 0) -> None:
        self._native = _native.Machine(seed)

    def open(self, *, durability: Durability = "process") -> Database:
        """Opens or recovers the database. Its files are tiny, and it has no threads: see ``run_background``."""
        return Database(self._native.open(durability))

    def run_background(self, db: Database) -> None:
        """Does a random piece of what the threads would: a flush, a compaction or a sync of the log."""
        self._native.run_background(db._native)

    def crash(self, kind: Crash = "power_cut", *, after: int | None = None) -> None:
        """Crashes now, or once ``after`` more calls have changed the disk. Each open database is then cut off from it."""
        self._native.crash(kind, after)

    @property
    def crashes(self) -> int:
        """How many there have been."""
        return self._native.crashes()

    def fail(self, fault: Fault, *, after: int = 0, until_healed: bool = False) -> None:
        """Lets ``after`` of the calls pass that the fault can strike, and fails the next. It may have taken effect."""
        self._native.fail(fault, after, until_healed)

    def heal(self) -> None:
        """Ends a fault, or calls off one that is still to come."""
        self._native.heal()

    def rot(self, kind: Rot) -> str | None:
        """Damages one of the database's files, and returns its name."""
        return self._native.rot(kind)

    def move_clock(self, by: timedelta) -> None:
        """The clock stands still otherwise. A negative time sets it back."""
        self._native.move_clock(by // _MILLISECOND)


@dataclass
class Step:
    """One step of a crash test. Take every choice from it, or a failure cannot be replayed and shrunk."""

    db: Database
    number: int
    """It rises within a run, so it makes a unique key. A shrunk run leaves out some numbers."""
    random: random.Random
    _notes: list[str] = field(repr=False)
    _time_passed: timedelta = field(default=timedelta(), repr=False)

    def note(self, words: str) -> None:
        """Says what this step does, for the report of a failure."""
        self._notes.append(words)

    def move_clock(self, by: timedelta) -> None:
        """Takes effect when the step ends. The clock stands still otherwise."""
        self._time_passed += by


@dataclass(frozen=True)
class Survived:
    """What a crash test has put an application through."""

    runs: int
    steps: int
    recoveries: int


class CrashTestError(AssertionError):
    """Its message is the shortest run that was found to fail."""


def crash_test(
    workload: Callable[[Step, State], object],
    invariant: Callable[[Database, State], object],
    *,
    state: Callable[[], State],
    on_open: Callable[[Database], object] = lambda _: None,
    seeds: int | range = 100,
    steps: int = 50,
    every_operation: bool = False,
    power_cuts: bool = True,
    failing_calls: bool = True,
    durability: Durability = "process",
) -> Survived:
    """Runs an application through many crashes, and raises ``CrashTestError`` with the shortest run that breaks it.

    Args:
        workload: Makes one step. What it raises counts only while the disk works.
        invariant: Is called after each recovery. It fails by raising, as ``assert`` does, or by returning ``False``.
        state: Makes what both get, such as ``list``. It survives crashes, so it can remember what has been promised.
        on_open: What the application does after each open, such as creating its tables. Crashes strike that too.
        seeds: Each is one run, which begins with an empty database and a new state.
        steps: How often a run calls the workload.
        every_operation: Also crash each seed's first twelve steps in every call that changes the disk.
        power_cuts: With ``False``, the process is only killed, which unsynced commits survive.
        failing_calls: Whether calls to the disk fail now and then.
        durability: As ``widerow.open`` takes it.
    """
    seeds = range(seeds) if isinstance(seeds, int) else seeds
    if seeds.step != 1 or seeds.start < 0 or not seeds:
        raise ValueError(f"seeds must be a count, or a range of consecutive seeds from 0 on, not {seeds}")
    if any(map(inspect.iscoroutinefunction, (workload, invariant, on_open))):
        raise TypeError("crash_test awaits nothing, so an async function would never run: wrap it in asyncio.run")
    application = _Application(
        workload=workload,
        invariant=invariant,
        state=state,
        on_open=on_open,
        first_seed=seeds.start,
        end_seed=seeds.stop,
        steps=steps,
        every_operation=every_operation,
        power_cuts=power_cuts,
        failing_calls=failing_calls,
        durability=durability,
    )
    failure, counts = _native.crash_test(application)
    if failure is not None:
        raise CrashTestError(failure)
    return Survived(*counts)


@dataclass
class _Application:
    """What the native crash test calls. Each method returns what went wrong, if anything did."""

    workload: Callable[[Step, Any], object]
    invariant: Callable[[Database, Any], object]
    state: Callable[[], Any]
    on_open: Callable[[Database], object]
    first_seed: int
    end_seed: int
    steps: int
    every_operation: bool
    power_cuts: bool
    failing_calls: bool
    durability: Durability
    db: Database = field(init=False)

    def open(self, native: _native.Database) -> str | None:
        self.db = Database(native)
        return _problem_of(lambda: self.on_open(self.db))

    def step(self, run: list[Any], number: int, seed: int, notes: list[str]) -> tuple[str | None, int]:
        step = Step(self.db, number, random.Random(seed), notes)
        return _problem_of(lambda: self.workload(step, self._state_of(run))), step._time_passed // _MILLISECOND

    def check(self, run: list[Any]) -> str | None:
        def check() -> None:
            if self.invariant(self.db, self._state_of(run)) is False:
                raise AssertionError("it returned False")

        return _problem_of(check)

    def _state_of(self, run: list[Any]) -> Any:
        if not run:
            run.append(self.state())
        return run[0]


def _problem_of(act: Callable[[], object]) -> str | None:
    try:
        act()
    except (KeyboardInterrupt, SystemExit):
        raise
    # What pytest.fail raises is no Exception.
    except BaseException as error:  # noqa: BLE001
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
        place = f", at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
        return f"{type(error).__name__}{place}: {error}"
    return None
