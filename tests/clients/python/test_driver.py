"""What the driver makes of the protocol. These pass against widerow and against Cassandra."""

import time
from decimal import Decimal
from uuid import uuid1, uuid4

import cassandra
import pytest
from cassandra import ConsistencyLevel
from cassandra.cluster import Cluster
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.query import UNSET_VALUE, BatchStatement, BatchType, SimpleStatement
from cassandra.util import Date, Duration, Time

VALUES = {
    "ascii": "plain",
    "bigint": -(2**63),
    "blob": b"\x00\xff" * 1000,
    "boolean": True,
    "date": Date("1969-12-31"),
    "decimal": Decimal("-1.50"),
    "double": 0.1,
    "duration": Duration(1, 2, 3),
    "float": 0.5,
    "inet": "::1",
    "smallint": -2,
    "text": "é🙂",
    "time": Time("23:59:59.999999999"),
    "timeuuid": uuid1(),
    "tinyint": 127,
    "uuid": uuid4(),
    "varint": 10**30,
    "list<text>": ["b", "", "a"],
    "set<int>": {3, -1},
    "map<text, frozen<list<int>>>": {"a": [1]},
    "tuple<int, text>": (None, "x"),
    "vector<float, 2>": [0.5, -1.0],
    "vector<text, 2>": ["a", "bc"],
    "vector<frozen<list<int>>, 1>": [[1, 2]],
}

# A statement, its markers, and which of those are the partition key.
MARKERS = [
    ("INSERT INTO marked (b, a, c) VALUES (?, ?, :own) USING TTL ?", "b varchar, a int, own int, [ttl] int", [1, 0]),
    ("SELECT * FROM marked WHERE a = ? AND b IN ? LIMIT ?", "a int, in(b) list<varchar>, [limit] int", None),
    ("SELECT * FROM marked WHERE token(a, b) > ?", "partition key token bigint", None),
    ("SELECT * FROM marked WHERE a = 1 AND b = ? AND (c) > (?)", "b varchar, c int", None),
    (
        "UPDATE marked USING TIMESTAMP ? SET m[?] = ?, l[?] = ? WHERE a = ? AND b = ? AND c IN (?)",
        "[timestamp] bigint, key(m) varchar, value(m) int, idx(l) int, value(l) varchar, a int, b varchar, c int",
        [5, 6],
    ),
    ("UPDATE marked SET m = m - ? WHERE a = 1 AND b = '' AND c = 1 IF l = ?", "m set<varchar>, l list<varchar>", None),
    ("SELECT * FROM marked WHERE a = blob_as_int(?) AND b = ''", "arg0(system.blob_as_int) blob", None),
    ("INSERT INTO marked JSON ?", "[json] varchar", None),
]


@pytest.fixture(scope="module", autouse=True)
def tables(session):
    session.execute("CREATE TABLE rows (p int, c int, v text, PRIMARY KEY (p, c))")
    session.execute(
        "CREATE TABLE marked (a int, b text, c int, m map<text, int>, l list<text>, PRIMARY KEY ((a, b), c))"
    )


def test_each_type_comes_back_as_it_went(session):
    names = [f"v{place}" for place in range(len(VALUES))]
    session.execute(f"CREATE TABLE kinds (k int PRIMARY KEY, {', '.join(map(' '.join, zip(names, VALUES)))})")
    insert = session.prepare(f"INSERT INTO kinds (k, {', '.join(names)}) VALUES (1{', ?' * len(names)})")
    session.execute(insert, list(VALUES.values()))
    assert dict(zip(VALUES, session.execute(f"SELECT {', '.join(names)} FROM kinds").one())) == VALUES


@pytest.mark.parametrize(("text", "markers", "key"), MARKERS)
def test_markers_are_named_typed_and_routed_by(session, text, markers, key):
    prepared = session.prepare(text)
    assert ", ".join(f"{one.name} {one.type.cql_parameterized_type()}" for one in prepared.column_metadata) == markers
    assert prepared.routing_key_indexes == key


def test_concurrent_writes_are_read_back_in_pages_at_any_consistency(session):
    insert = session.prepare("INSERT INTO rows (p, c) VALUES (1, ?)")
    execute_concurrent_with_args(session, insert, [(c,) for c in range(500)], concurrency=100)
    for level in (ConsistencyLevel.ALL, ConsistencyLevel.LOCAL_QUORUM, ConsistencyLevel.SERIAL):
        result = session.execute(SimpleStatement("SELECT c FROM rows WHERE p = 1", None, level, fetch_size=64))
        assert len(result.current_rows) == 64
        assert [row.c for row in result] == list(range(500))


def test_unset_keeps_a_value_and_null_deletes_it(session):
    insert = session.prepare("INSERT INTO rows (p, c, v) VALUES (2, ?, ?)")
    for values in [(1, "kept"), (2, "gone"), (1, UNSET_VALUE), (2, None)]:
        session.execute(insert, values)
    assert [row.v for row in session.execute("SELECT v FROM rows WHERE p = 2")] == ["kept", None]


def test_a_batch_mixes_prepared_and_plain_statements_under_one_condition(session):
    batch = BatchStatement(BatchType.UNLOGGED)
    batch.add(session.prepare("INSERT INTO rows (p, c, v) VALUES (?, ?, ?) IF NOT EXISTS"), (3, 1, "one"))
    batch.add("INSERT INTO rows (p, c, v) VALUES (3, 2, 'two')")
    assert session.execute(batch).was_applied
    assert tuple(session.execute(batch).one()) == (False, 3, 1, "one")


def test_errors_have_their_classes(session):
    with pytest.raises(cassandra.AlreadyExists) as exists:
        session.execute("CREATE TABLE rows (k int PRIMARY KEY)")
    assert (exists.value.keyspace, exists.value.table) == ("feed", "rows")
    with pytest.raises(cassandra.InvalidRequest):
        session.prepare("SELECT * FROM none")
    with pytest.raises(cassandra.Unauthorized):
        session.execute("DROP TABLE system.local")


def test_another_client_learns_of_a_new_table_unasked(session, port):
    with Cluster(["127.0.0.1"], port, schema_event_refresh_window=0.01) as other:
        other.connect()
        session.execute(
            "CREATE TABLE news (p text, at timestamp, PRIMARY KEY (p, at)) WITH CLUSTERING ORDER BY (at DESC)"
        )
        deadline = time.monotonic() + 60
        while "news" not in other.metadata.keyspaces["feed"].tables and time.monotonic() < deadline:
            time.sleep(0.01)
        assert "CLUSTERING ORDER BY (at DESC)" in other.metadata.keyspaces["feed"].tables["news"].export_as_string()
