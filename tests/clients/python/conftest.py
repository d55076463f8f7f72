"""A session on the port in WIDEROW_PORT, where widerow or Cassandra listens."""

import os

import pytest
from cassandra.cluster import Cluster


@pytest.fixture(scope="session")
def port():
    return int(os.environ["WIDEROW_PORT"])


@pytest.fixture(scope="session")
def session(port):
    """With the driver's own defaults, so it negotiates the version and uses LZ4."""
    with Cluster(["127.0.0.1"], port) as cluster:
        session = cluster.connect()
        session.default_timeout = 60
        session.execute("DROP KEYSPACE IF EXISTS feed")
        session.execute("CREATE KEYSPACE feed WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
        session.set_keyspace("feed")
        yield session
