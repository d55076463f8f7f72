"""Crashes a shop that promises never to lose an order which it has confirmed. Run it with pytest."""

import pytest

from widerow.sim import CrashTestError, crash_test


def create_tables(db):
    db.execute("CREATE TABLE IF NOT EXISTS orders (id int PRIMARY KEY, cents int)")


def place_order(step, confirmed):
    cents = step.random.randrange(100, 10_000)
    step.note(f"order {step.number} for {cents} cents")
    step.db.execute("INSERT INTO orders (id, cents) VALUES (?, ?)", (step.number, cents))
    confirmed.add(step.number)


def no_order_is_lost(db, confirmed):
    lost = confirmed - {order for (order,) in db.execute("SELECT id FROM orders")}
    if lost:
        raise AssertionError(f"the confirmed orders {lost} are gone")


def test_synced_orders_survive_every_crash():
    crash_test(place_order, no_order_is_lost, state=set, on_open=create_tables, durability="sync")


def test_unsynced_orders_do_not():
    with pytest.raises(CrashTestError, match="are gone") as failure:
        crash_test(place_order, no_order_is_lost, state=set, on_open=create_tables)
    print(failure.value)
