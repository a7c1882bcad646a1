-- Bulk and single writes, an index, reads, updates and deletes, on a file.
CREATE TABLE t(key INTEGER PRIMARY KEY, bucket INTEGER, value TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)
INSERT INTO t SELECT i, i * 7919 % 1000, printf('%0100d', i) FROM n;
INSERT INTO t VALUES (50001, 1, 'one');
INSERT INTO t VALUES (50002, 2, 'two');
CREATE INDEX by_bucket ON t(bucket);
SELECT count(*), sum(length(value)) FROM t WHERE bucket BETWEEN 100 AND 199;
UPDATE t SET value = upper(hex(key)) WHERE key % 3 = 0;
DELETE FROM t WHERE bucket % 5 = 0;
SELECT count(*), sum(length(value)), max(key) FROM t;
PRAGMA integrity_check;
