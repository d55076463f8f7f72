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
