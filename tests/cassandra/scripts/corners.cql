-- Corners that random statements seldom reach.
CREATE TABLE t (k text, a int, b int, s list<int> STATIC, v int, n text, PRIMARY KEY (k, a, b)) WITH CLUSTERING ORDER BY (a DESC, b ASC);
INSERT INTO t (k, a, b) VALUES ('', 1, 1);
--! invalid
SELECT * FROM t WHERE k = '';
--! invalid
SELECT * FROM t WHERE k = null;
--! invalid
SELECT * FROM t WHERE k = a;
--! syntax
INSERT INTO t (k, a, b, v) VALUES ('x', 1, 1, a);
--! syntax
INSERT INTO t (k, a, b, v, v) VALUES ('x', 1, 1, 1, 2);
--! invalid
INSERT INTO t (k, k, a, b) VALUES ('x', 'y', 1, 1);
--! invalid
INSERT INTO t (k, a, b, v, n) VALUES ('x', 1, 1, 11, 'a');
INSERT INTO t (k, a, b, v) VALUES ('x', 1, 2, 12);
INSERT INTO t (k, a, b, v) VALUES ('x', 2, 1, 21);
INSERT INTO t (k, a, b, v) VALUES ('y', 2, 2, token('x') % 2);
--! invalid
INSERT INTO t (k, a, b, v) VALUES ('y', 2, 2, 22);
SELECT v FROM t WHERE token(k) > token('') AND token(k) <= token('');
--> {"v": 22}
--> {"v": 21}
--> {"v": 11}
--> {"v": 12}
SELECT v FROM t WHERE k = 'x' AND (a, b) > (1, 1) AND (a, b) <= (2, 1);
--> {"v": 21}
--> {"v": 12}
SELECT v FROM t WHERE (a, b) > (1, 1) ALLOW FILTERING;
--> {"v": 22}
--> {"v": 21}
--> {"v": 12}
SELECT v FROM t WHERE (a, b) IN ((1, 2), (2, 2)) ALLOW FILTERING;
--> {"v": 22}
--> {"v": 12}
SELECT v FROM t WHERE k = 'x' AND (b) > (1) ALLOW FILTERING;
--! invalid
SELECT v FROM t WHERE k = 'x' AND (b) = (1) ALLOW FILTERING;
--> {"v": 21}
--> {"v": 11}
SELECT v FROM t WHERE k = 'x' AND (b, a) = (1, 1);
--! invalid
SELECT v FROM t WHERE k = 'x' AND v != 1 ALLOW FILTERING;
--! invalid
SELECT v FROM t WHERE k = 'x' AND a IS NOT NULL;
--! invalid
SELECT count(*) FROM t PER PARTITION LIMIT 1;
--! invalid
SELECT DISTINCT k FROM t WHERE k IN ('x', 'y') ORDER BY a;
--! invalid
UPDATE t SET s = s + [1] WHERE k = 'x' AND a = 1 AND b IN (1, 2);
--! invalid
UPDATE t SET s = s + [1], v = 0 WHERE k = 'x' AND a = 1 AND b IN (1, 2);
SELECT DISTINCT k, s FROM t;
--> {"k": "y", "s": null}
--> {"k": "x", "s": [1, 1]}
UPDATE t SET v = v + 5 WHERE k = 'x' AND a = 1 AND b = 1;
--! invalid
UPDATE t SET v = v + 5, n = n + 'b' WHERE k = 'x' AND a = 1 AND b = 1 IF EXISTS;
--> {"[applied]": true}
UPDATE t SET v = v - 5 WHERE k = 'x' AND a = 1 AND b = 1 IF EXISTS;
--! invalid
UPDATE t SET v = 1 WHERE k = 'x' AND a = 1 AND b = 1 IF v > null;
--! invalid
UPDATE t SET v = 1 WHERE k = 'x' AND a = 1 AND b = 1 IF s < [];
--! invalid
UPDATE t SET v = 1 WHERE k = 'x' AND a = 1 AND b = 1 IF s[-1] = 1;
--! invalid
SELECT a, b, v, n FROM t WHERE k = 'x';
--> {"a": 2, "b": 1, "v": 21, "n": null}
--> {"a": 1, "b": 1, "v": 5, "n": "ab"}
--> {"a": 1, "b": 2, "v": 0, "n": null}
-- Under an IF, a batch replaces what it deletes.
BEGIN BATCH DELETE FROM t WHERE k = 'x'; INSERT INTO t (k, a, b, v) VALUES ('x', 3, 3, 33) IF NOT EXISTS; APPLY BATCH;
--> {"[applied]": true}
SELECT * FROM t WHERE k = 'x';
--> {"k": "x", "a": 3, "b": 3, "s": null, "n": null, "v": 33}
BEGIN BATCH DELETE FROM t WHERE k = 'x'; INSERT INTO t (k, a, b, v) VALUES ('x', 4, 4, 44); APPLY BATCH;
SELECT * FROM t WHERE k = 'x';
INSERT INTO t (k, a, b) VALUES ('x', 1, 1) USING TTL 630720001;
--! invalid
INSERT INTO t (k, a, b) VALUES ('x', 1, 1) USING TTL -1;
--! invalid
SELECT * FROM system.local WHERE key = 'nothing';

CREATE TABLE e (k int PRIMARY KEY, g int, v vector<float, 2>);
SELECT k FROM e ORDER BY v ANN OF [1.0, 0.0] LIMIT 2;
--! invalid
CREATE INDEX ON e (v);
CREATE INDEX ON e (g);
--sleep 2
INSERT INTO e (k, g, v) VALUES (1, 0, [1.0, 0.1]);
INSERT INTO e (k, g, v) VALUES (2, 1, [0.1, 1.0]);
INSERT INTO e (k, g, v) VALUES (3, 1, [1.0, 1.0]);
INSERT INTO e (k, g) VALUES (4, 1);
SELECT k FROM e ORDER BY v ANN OF [1.0, 0.0] LIMIT 2;
--> {"k": 1}
--> {"k": 3}
SELECT k FROM e WHERE g = 1 ORDER BY v ANN OF [1.0, 0.0] LIMIT 5;
--> {"k": 3}
--> {"k": 2}
SELECT k FROM e ORDER BY v ANN OF [1.0, 0.0];
--! invalid
SELECT k FROM e ORDER BY v ANN OF [1.0, 0.0] LIMIT 1001;
--! invalid
SELECT k FROM e ORDER BY v ANN OF [1.0] LIMIT 1;
--! invalid
SELECT count(*) FROM e ORDER BY v ANN OF [1.0, 0.0] LIMIT 1;
--! invalid
SELECT k FROM e WHERE v = [1.0, 1.0];
--! invalid

CREATE TABLE m (k int, at timestamp, d decimal, t time, PRIMARY KEY (k, at));
INSERT INTO m (k, at, d, t) VALUES (1, '2026-01-01 10:05+0000', 1.5, '01:02:03.5');
INSERT INTO m (k, at, d) VALUES (1, '2026-01-01 10:55+0000', -0.25);
INSERT INTO m (k, at, d) VALUES (1, '2026-01-01 11:00+0000', 3);
SELECT floor(at, 1h) AS hour, sum(d) AS total, avg(d) AS mean FROM m GROUP BY k, floor(at, 1h);
--> {"hour": "2026-01-01 10:00:00.000Z", "total": 1.25, "mean": 0.62}
--> {"hour": "2026-01-01 11:00:00.000Z", "total": 3, "mean": 3}
SELECT d * (bigint)2 AS twice, -d AS negated, cast(t AS text) AS spelled FROM m LIMIT 1;
--> {"twice": 3.00, "negated": -1.5, "spelled": "01:02:03.500000000"}
SELECT to_date(at) + 2h FROM m;
--! function

-- A view that names no order keeps the descending columns of its table, and one that names it does not.
CREATE TABLE laps (race int, lap int, car int, pit int, PRIMARY KEY (race, lap, car)) WITH CLUSTERING ORDER BY (lap DESC, car ASC);
CREATE MATERIALIZED VIEW by_pit AS SELECT * FROM laps WHERE race IS NOT NULL AND lap IS NOT NULL AND car IS NOT NULL AND pit IS NOT NULL PRIMARY KEY (pit, car, lap, race);
CREATE MATERIALIZED VIEW by_pit_rising AS SELECT * FROM laps WHERE race IS NOT NULL AND lap IS NOT NULL AND car IS NOT NULL AND pit IS NOT NULL PRIMARY KEY (pit, car, lap, race) WITH CLUSTERING ORDER BY (car ASC, lap ASC, race ASC);
INSERT INTO laps (race, lap, car, pit) VALUES (1, 1, 8, 3);
INSERT INTO laps (race, lap, car, pit) VALUES (1, 2, 8, 3);
INSERT INTO laps (race, lap, car, pit) VALUES (1, 2, 9, 3);
--sleep 1
SELECT car, lap FROM by_pit WHERE pit = 3;
--> {"car": 8, "lap": 2}
--> {"car": 8, "lap": 1}
--> {"car": 9, "lap": 2}
SELECT car, lap FROM by_pit_rising WHERE pit = 3;
--> {"car": 8, "lap": 1}
--> {"car": 8, "lap": 2}
--> {"car": 9, "lap": 2}

-- Under DISTINCT a partition counts once, whether it has many rows or only static columns.
CREATE TABLE teams (team int, player int, budget int STATIC, PRIMARY KEY (team, player));
INSERT INTO teams (team, player, budget) VALUES (1, 1, 100);
INSERT INTO teams (team, player) VALUES (1, 2);
INSERT INTO teams (team, budget) VALUES (2, 20);
INSERT INTO teams (team, player) VALUES (3, 1);
INSERT INTO teams (team, player) VALUES (3, 2);
SELECT DISTINCT count(team) AS teams, sum(budget) AS total, avg(budget) AS mean FROM teams;
--> {"teams": 3, "total": 120, "mean": 60}
SELECT DISTINCT count(*) AS teams FROM teams WHERE team IN (1, 3);
--> {"teams": 2}
SELECT DISTINCT count(*) AS teams FROM teams WHERE team IN (1, 3) ORDER BY player DESC;
--! invalid
SELECT DISTINCT count(*) AS teams FROM teams WHERE team = 1 ORDER BY player DESC;
--> {"teams": 1}
SELECT DISTINCT team, count(*) AS once, sum(budget) AS total FROM teams GROUP BY team;
--> {"team": 1, "once": 1, "total": 100}
--> {"team": 2, "once": 1, "total": 20}
--> {"team": 3, "once": 1, "total": 0}
SELECT DISTINCT team, count(*) AS once FROM teams GROUP BY team LIMIT 2;
--> {"team": 1, "once": 1}
--> {"team": 2, "once": 1}

-- The literal -NaN is NaN, to the bit.
CREATE TABLE nans (x float PRIMARY KEY, y double, n int);
INSERT INTO nans (x, y, n) VALUES (-NaN, -NaN, 1);
UPDATE nans SET n = 2 WHERE x = NaN;
SELECT token(x) AS place, double_as_blob(y) AS bits, n FROM nans;
--> {"place": -7253780401204684297, "bits": "0x7ff8000000000000", "n": 2}

-- Rounding and means, where no number leaves its type.
CREATE TABLE halves (k int, c int, f float, x double, d decimal, b bigint, PRIMARY KEY (k, c));
INSERT INTO halves (k, c, f, x, d, b) VALUES (1, 1, 2.5, -2.5, 1.25, 3);
INSERT INTO halves (k, c, f, x, d, b) VALUES (1, 2, -0.5, -0.0, 4, -4294967296);
INSERT INTO halves (k, c, f, x, d, b) VALUES (1, 3, -1.75, 0.49999999999999994, 0.75, 10000000000);
INSERT INTO halves (k, c, f, x) VALUES (1, 4, 0.49999997, 4503599627370497);
SELECT round(f) AS f, round(x) AS x, b + (decimal) 0.5 AS total, b * (decimal) 2 AS twice FROM halves;
--> {"f": 3.0, "x": -2.0, "total": 3.5, "twice": 6.0}
--> {"f": 0.0, "x": 0.0, "total": -4294967295.5, "twice": -8589934592}
--> {"f": -2.0, "x": 0.0, "total": 10000000000.5, "twice": 2.0E+10}
--> {"f": 0.0, "x": 4.503599627370497E15, "total": null, "twice": null}
SELECT avg(d) AS mean, collection_avg([(decimal) 1.5, (decimal) 2.50]) AS of_list FROM halves;
--> {"mean": 2.00, "of_list": 2.00}
SELECT avg(d) AS mean FROM halves WHERE k = 2;
--> {"mean": 0}
