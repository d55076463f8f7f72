"""Finds a mistake that only a crash shows, through a stock Cassandra driver.

    pip install cassandra-driver
    widerow serve --simulate --sync --crash-every 1s &
    python examples/retried_increment.py [PORT]

A client that loses its connection cannot know whether its write was made, so it tries again. That is harmless for a
write that names its own row, and it counts twice for an increment.
"""

import sys
import time

from cassandra.cluster import Cluster, NoHostAvailable
from cassandra.policies import ConstantReconnectionPolicy

SECONDS = 5


def until_acknowledged(session, statement, values=None):
    while True:
        try:
            return session.execute(statement, values)
        except NoHostAvailable:
            time.sleep(0.02)


def connect(port):
    while True:
        cluster = Cluster(["127.0.0.1"], port, reconnection_policy=ConstantReconnectionPolicy(0.02, None))
        try:
            return cluster.connect()
        except NoHostAvailable:
            time.sleep(0.1)


def main(port=9042):
    session = connect(port)
    until_acknowledged(session, "CREATE TABLE IF NOT EXISTS main.totals (page text PRIMARY KEY, views counter)")
    until_acknowledged(session, "CREATE TABLE IF NOT EXISTS main.views (page text, id int, PRIMARY KEY (page, id))")
    page, views, end = f"/home?run={time.time()}", 0, time.monotonic() + SECONDS
    while time.monotonic() < end:
        views += 1
        until_acknowledged(session, "UPDATE main.totals SET views = views + 1 WHERE page = %s", [page])
        until_acknowledged(session, "INSERT INTO main.views (page, id) VALUES (%s, %s)", [page, views])

    (rows,) = until_acknowledged(session, "SELECT count(*) FROM main.views WHERE page = %s", [page]).one()
    (counter,) = until_acknowledged(session, "SELECT views FROM main.totals WHERE page = %s", [page]).one()
    session.cluster.shutdown()
    print(f"{views} views were acknowledged. A row for each gives {rows}, and the counter gives {counter}.")
    return 0 if views == rows == counter else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
