-- What CREATE, ALTER and DROP refuse, and with which class of error.
CREATE KEYSPACE other WITH durable_writes = true;
--! invalid
CREATE KEYSPACE other WITH replication = {'class': 'Nothing'};
--! configuration
CREATE KEYSPACE other WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 'many'};
--! configuration
CREATE KEYSPACE other WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1} AND speed = 1;
--! syntax
CREATE KEYSPACE "no way" WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
--! invalid
CREATE KEYSPACE other WITH replication = {'class': 'SimpleStrategy'};
CREATE KEYSPACE IF NOT EXISTS other WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 1};
CREATE KEYSPACE other WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
--! exists
ALTER KEYSPACE other WITH durable_writes = false;
SELECT durable_writes FROM system_schema.keyspaces WHERE keyspace_name = 'other';
--> {"durable_writes": false}
ALTER KEYSPACE nowhere WITH durable_writes = false;
--! invalid
ALTER KEYSPACE IF EXISTS nowhere WITH durable_writes = false;
DROP KEYSPACE nowhere;
--! invalid
DROP KEYSPACE IF EXISTS nowhere;
DROP TABLE IF EXISTS nowhere.t;
CREATE TABLE nowhere.t (k int PRIMARY KEY);
--! invalid
USE nowhere;
--! invalid

CREATE TABLE t (k int, v int);
--! invalid
CREATE TABLE t (k int PRIMARY KEY, v int PRIMARY KEY);
--! invalid
CREATE TABLE t (k int PRIMARY KEY, k text);
--! invalid
CREATE TABLE t (k int, PRIMARY KEY (k, k));
--! invalid
CREATE TABLE t (k int, PRIMARY KEY (k, c));
--! invalid
CREATE TABLE t (k list<int> PRIMARY KEY);
--! invalid
CREATE TABLE t (k counter PRIMARY KEY);
--! invalid
CREATE TABLE t (k duration PRIMARY KEY);
--! invalid
CREATE TABLE t (k frozen<list<duration>> PRIMARY KEY);
--! invalid
CREATE TABLE t (k int, c int STATIC, PRIMARY KEY (k, c));
--! invalid
CREATE TABLE t (k int PRIMARY KEY, n counter, v int);
--! invalid
CREATE TABLE t (k int PRIMARY KEY, n counter) WITH default_time_to_live = 5;
--! invalid
CREATE TABLE t (k int PRIMARY KEY, v list<list<int>>);
--! invalid
CREATE TABLE t (k int PRIMARY KEY, v set<duration>);
--! invalid
CREATE TABLE t (k int PRIMARY KEY, v frozen<int>);
--! syntax
CREATE TABLE t (k int PRIMARY KEY, v nothing);
--! invalid
CREATE TABLE t (k int, a int, b int, PRIMARY KEY (k, a, b)) WITH CLUSTERING ORDER BY (b DESC);
--! invalid
CREATE TABLE t (k int, a int, b int, PRIMARY KEY (k, a, b)) WITH CLUSTERING ORDER BY (k DESC);
--! invalid
CREATE TABLE t (k int PRIMARY KEY) WITH gc_grace_seconds = -1;
--! configuration
CREATE TABLE t (k int PRIMARY KEY) WITH gc_grace_seconds = 'soon';
--! syntax
CREATE TABLE t (k int PRIMARY KEY) WITH default_time_to_live = 630720001;
--! configuration
CREATE TABLE t (k int PRIMARY KEY) WITH bloom_filter_fp_chance = 0;
--! configuration
CREATE TABLE t (k int PRIMARY KEY) WITH compaction = {'min_threshold': 4};
--! configuration
CREATE TABLE t (k int PRIMARY KEY) WITH compaction = {'class': 'LeveledCompactionStrategy', 'colour': 1};
--! configuration
CREATE TABLE t (k int PRIMARY KEY) WITH compaction = 'LeveledCompactionStrategy';
--! syntax
CREATE TABLE t (k int PRIMARY KEY) WITH compression = {'class': 'Squeezer'};
--! configuration
CREATE TABLE t (k int PRIMARY KEY) WITH comment = 'a' AND comment = 'b';
--! syntax

CREATE TYPE point (x int, y int);
CREATE TYPE point (x int);
--! invalid
CREATE TYPE IF NOT EXISTS point (x int);
CREATE TYPE bad (x int, x text);
--! invalid
CREATE TYPE bad (x counter);
--! invalid
CREATE TYPE bad (p point);
--! invalid
CREATE TYPE path (name text, points list<frozen<point>>);
CREATE TABLE bad (k int PRIMARY KEY, p path);
--! invalid
CREATE TABLE other.bad (k int PRIMARY KEY, p frozen<script.point>);
--! invalid
CREATE TABLE t (k int, c frozen<point>, s int STATIC, v text, p point, r frozen<path>, m map<text, int>, PRIMARY KEY (k, c)) WITH CLUSTERING ORDER BY (c DESC) AND comment = 'it''s' AND compaction = {'class': 'LeveledCompactionStrategy'} AND bloom_filter_fp_chance = 0.05;
INSERT INTO t (k, c, v, p, r) VALUES (1, {x: 1, y: 2}, 'a', {x: 5}, {name: 'n', points: [{x: 0, y: 0}]});
ALTER TYPE point ADD x int;
--! invalid
ALTER TYPE point ADD IF NOT EXISTS x int;
ALTER TYPE point ADD around frozen<path>;
--! invalid
ALTER TYPE point ADD z int;
ALTER TYPE point RENAME x TO y;
--! invalid
ALTER TYPE point RENAME w TO u;
--! invalid
ALTER TYPE point RENAME x TO east;
UPDATE t SET p.z = 9 WHERE k = 1 AND c = {east: 1, y: 2, z: 3};
SELECT c, p, r FROM t;
--> {"c": {"east": 1, "y": 2, "z": 3}, "p": {"east": null, "y": null, "z": 9}, "r": null}
--> {"c": {"east": 1, "y": 2, "z": null}, "p": {"east": 5, "y": null, "z": null}, "r": {"name": "n", "points": [{"east": 0, "y": 0, "z": null}]}}
DROP TYPE point;
--! invalid
DROP TYPE path;
--! invalid
DROP TYPE nothing;
--! invalid
DROP TYPE IF EXISTS nothing;
DESCRIBE TYPE path;
--> {"keyspace_name": "script", "type": "type", "name": "path", "create_statement": "CREATE TYPE script.path (\n    name text,\n    points list<frozen<point>>\n);"}
DESCRIBE TABLE t;
--> {"keyspace_name": "script", "type": "table", "name": "t", "create_statement": "CREATE TABLE script.t (\n    k int,\n    c frozen<point>,\n    s int static,\n    r frozen<path>,\n    v text,\n    m map<text, int>,\n    p point,\n    PRIMARY KEY (k, c)\n) WITH CLUSTERING ORDER BY (c DESC)\n    AND additional_write_policy = '99p'\n    AND allow_auto_snapshot = true\n    AND bloom_filter_fp_chance = 0.05\n    AND caching = {'keys': 'ALL', 'rows_per_partition': 'NONE'}\n    AND cdc = false\n    AND comment = 'it''s'\n    AND compaction = {'class': 'org.apache.cassandra.db.compaction.LeveledCompactionStrategy', 'max_threshold': '32', 'min_threshold': '4'}\n    AND compression = {'chunk_length_in_kb': '16', 'class': 'org.apache.cassandra.io.compress.LZ4Compressor'}\n    AND memtable = 'default'\n    AND crc_check_chance = 1.0\n    AND default_time_to_live = 0\n    AND extensions = {}\n    AND gc_grace_seconds = 864000\n    AND incremental_backups = true\n    AND max_index_interval = 2048\n    AND memtable_flush_period_in_ms = 0\n    AND min_index_interval = 128\n    AND read_repair = 'BLOCKING'\n    AND speculative_retry = '99p';"}
SELECT column_name, clustering_order, kind, position, type FROM system_schema.columns WHERE keyspace_name = 'script' AND table_name = 't';
--> {"column_name": "c", "clustering_order": "desc", "kind": "clustering", "position": 0, "type": "frozen<point>"}
--> {"column_name": "k", "clustering_order": "none", "kind": "partition_key", "position": 0, "type": "int"}
--> {"column_name": "m", "clustering_order": "none", "kind": "regular", "position": -1, "type": "map<text, int>"}
--> {"column_name": "p", "clustering_order": "none", "kind": "regular", "position": -1, "type": "point"}
--> {"column_name": "r", "clustering_order": "none", "kind": "regular", "position": -1, "type": "frozen<path>"}
--> {"column_name": "s", "clustering_order": "none", "kind": "static", "position": -1, "type": "int"}
--> {"column_name": "v", "clustering_order": "none", "kind": "regular", "position": -1, "type": "text"}
SELECT type_name, field_names, field_types FROM system_schema.types WHERE keyspace_name = 'script';
--> {"type_name": "path", "field_names": ["name", "points"], "field_types": ["text", "list<frozen<point>>"]}
--> {"type_name": "point", "field_names": ["east", "y", "z"], "field_types": ["int", "int", "int"]}
SELECT table_name, comment, flags, gc_grace_seconds, compaction FROM system_schema.tables WHERE keyspace_name = 'script';
--> {"table_name": "t", "comment": "it's", "flags": ["compound"], "gc_grace_seconds": 864000, "compaction": {"class": "org.apache.cassandra.db.compaction.LeveledCompactionStrategy", "max_threshold": "32", "min_threshold": "4"}}

ALTER TABLE t ADD v int;
--! invalid
ALTER TABLE t ADD IF NOT EXISTS v int;
ALTER TABLE t ADD n counter;
--! configuration
ALTER TABLE t ADD (a int, b int STATIC);
ALTER TABLE t DROP k;
--! invalid
ALTER TABLE t DROP p;
--! invalid
ALTER TABLE t DROP nothing;
--! invalid
ALTER TABLE t DROP IF EXISTS nothing;
ALTER TABLE t DROP v;
ALTER TABLE t ADD v int;
--! invalid
ALTER TABLE t ADD v text STATIC;
--! invalid
ALTER TABLE t ADD v text;
SELECT k, v FROM t;
--> {"k": 1, "v": null}
--> {"k": 1, "v": null}
ALTER TABLE t RENAME v TO w;
--! invalid
ALTER TABLE t RENAME k TO v;
--! invalid
ALTER TABLE t RENAME k TO id;
SELECT id FROM t;
--> {"id": 1}
--> {"id": 1}
ALTER TABLE nothing ADD v int;
--! invalid
ALTER TABLE IF EXISTS nothing ADD v int;

CREATE TABLE u (k int, c int, v text, b blob, d duration, l frozen<list<int>>, m map<int, text>, e vector<float, 2>, PRIMARY KEY (k, c));
CREATE INDEX ON u (b);
--! invalid
CREATE INDEX ON u (d);
--! invalid
CREATE INDEX ON u (l);
--! invalid
CREATE INDEX ON u (keys(v));
--! invalid
CREATE INDEX ON u (full(m));
--! invalid
CREATE CUSTOM INDEX ON u (v);
CREATE INDEX ON u (v) USING 'nothing';
--! configuration
CREATE INDEX ON u (v);
--! invalid
CREATE INDEX again ON u (v);
--! invalid
CREATE INDEX IF NOT EXISTS again ON u (v);
CREATE INDEX ON u (keys(m));
CREATE INDEX ON u (m);
CREATE INDEX near ON u (e) USING 'sai' WITH OPTIONS = {'similarity_function': 'euclidean'};
SELECT index_name, kind, options FROM system_schema.indexes WHERE keyspace_name = 'script';
--> {"index_name": "near", "kind": "CUSTOM", "options": {"class_name": "sai", "similarity_function": "euclidean", "target": "e"}}
--> {"index_name": "u_m_idx", "kind": "CUSTOM", "options": {"class_name": "sai", "target": "keys(m)"}}
--> {"index_name": "u_m_idx_1", "kind": "CUSTOM", "options": {"class_name": "sai", "target": "values(m)"}}
--> {"index_name": "u_v_idx", "kind": "CUSTOM", "options": {"class_name": "sai", "target": "v"}}
DESCRIBE INDEX near;
--> {"keyspace_name": "script", "type": "index", "name": "near", "create_statement": "CREATE CUSTOM INDEX near ON script.u (e) USING 'sai' WITH OPTIONS = {'similarity_function': 'euclidean'};"}
ALTER TABLE u DROP v;
--! invalid
DROP INDEX u_m_idx_1;
DROP INDEX u_m_idx_1;
--! invalid
DROP INDEX IF EXISTS u_m_idx_1;

CREATE MATERIALIZED VIEW w AS SELECT * FROM u WHERE v IS NOT NULL AND k IS NOT NULL PRIMARY KEY (v, k);
--! invalid
CREATE MATERIALIZED VIEW w AS SELECT * FROM u WHERE v IS NOT NULL AND k IS NOT NULL PRIMARY KEY (v, k, c);
--! invalid
CREATE MATERIALIZED VIEW w AS SELECT * FROM u WHERE v IS NOT NULL AND b IS NOT NULL AND k IS NOT NULL AND c IS NOT NULL PRIMARY KEY (v, b, k, c);
--! invalid
CREATE MATERIALIZED VIEW w AS SELECT * FROM u WHERE v = 'a' AND k IS NOT NULL AND c IS NOT NULL PRIMARY KEY (v, k, c);
--! invalid
CREATE MATERIALIZED VIEW w AS SELECT b FROM u WHERE k IS NOT NULL AND c IS NOT NULL PRIMARY KEY (c, k);
--! invalid
CREATE MATERIALIZED VIEW w AS SELECT * FROM t WHERE id IS NOT NULL AND c IS NOT NULL PRIMARY KEY (c, id);
--! invalid
CREATE MATERIALIZED VIEW other.w AS SELECT * FROM script.u WHERE k IS NOT NULL AND c IS NOT NULL PRIMARY KEY (c, k);
--! invalid
CREATE MATERIALIZED VIEW w AS SELECT * FROM u WHERE k IS NOT NULL AND c IS NOT NULL PRIMARY KEY (c, k) WITH default_time_to_live = 5;
--! invalid
CREATE MATERIALIZED VIEW t AS SELECT * FROM u WHERE k IS NOT NULL AND c IS NOT NULL PRIMARY KEY (c, k);
--! invalid
CREATE MATERIALIZED VIEW w AS SELECT k, c, v FROM u WHERE v IS NOT NULL AND k IS NOT NULL AND c > 1 PRIMARY KEY (v, k, c);
CREATE MATERIALIZED VIEW w AS SELECT k, c, v FROM u WHERE v IS NOT NULL AND k IS NOT NULL AND c > 1 PRIMARY KEY (v, k, c);
--! exists
SELECT base_table_name, include_all_columns, where_clause FROM system_schema.views WHERE keyspace_name = 'script';
--> {"base_table_name": "u", "include_all_columns": false, "where_clause": "v IS NOT NULL AND k IS NOT NULL AND c > 1"}
INSERT INTO w (v, k, c) VALUES ('a', 1, 2);
--! invalid
TRUNCATE w;
--! invalid
CREATE INDEX ON w (c);
--! invalid
ALTER TABLE w ADD x int;
--! invalid
ALTER TABLE u DROP b;
--! invalid
ALTER MATERIALIZED VIEW w WITH comment = 'by v';
DROP TABLE w;
--! invalid
DROP TABLE u;
--! invalid
DROP MATERIALIZED VIEW u;
--! invalid
DROP MATERIALIZED VIEW w;
DROP TABLE u;
DROP KEYSPACE other;
