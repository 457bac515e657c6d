-- For each version that a cluster runs now, its known durability bugs and the nearest release that fixes each.
WITH running AS (
    SELECT
        cluster, version, count(*) AS servers,
        TRY_CAST(regexp_extract(version, '^v?([0-9]{1,3})[.]', 1) AS INT) * 1000000
            + TRY_CAST(regexp_extract(version, '^v?[0-9]+[.]([0-9]{1,3})[.]', 1) AS INT) * 1000
            + TRY_CAST(regexp_extract(version, '^v?[0-9]+[.][0-9]+[.]([0-9]{1,3})', 1) AS INT) AS release
    FROM server_states
    WHERE capture_id IN (SELECT capture_id FROM latest_captures) AND product = 'jetstream'
        AND (day IN (/* few */ SELECT day FROM latest_days) OR day IS NULL)
    GROUP BY cluster, version
)
SELECT r.cluster, r.version, r.servers, b.fixed_in, b.title, b.change, b.fixed_release
FROM running AS r
JOIN known_bugs AS b ON r.release >= b.from_release AND r.release < b.fixed_release
