-- Each cluster's newest snapshot, with how many of its servers answered. Drills are left out.
WITH ranked AS (
    SELECT
        cluster, capture_id, captured_at, live,
        row_number() OVER (PARTITION BY cluster ORDER BY captured_at DESC NULLS LAST, capture_id DESC) AS place
    FROM captures
    WHERE kind = 'snapshot' AND NOT is_drill
),
recent AS (
    SELECT * FROM server_states WHERE day IN (/* few */ SELECT day FROM latest_days) OR day IS NULL
)
SELECT
    c.cluster, c.capture_id, c.captured_at, c.live,
    count(s.server) AS servers, count(CASE WHEN s.answered THEN 1 END) AS answered
FROM ranked AS c
LEFT JOIN recent AS s ON s.capture_id = c.capture_id
WHERE c.place = 1
GROUP BY c.cluster, c.capture_id, c.captured_at, c.live
