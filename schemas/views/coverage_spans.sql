-- Each cluster's time since its oldest capture that retention has kept, cut into spans: `seen`,
-- `partly` (a server was silent) or `unseen`. A capture vouches for the time until the next, but for 15 minutes at most.
-- A live cluster's time runs until now.
WITH answers AS (
    SELECT
        capture_id, count(CASE WHEN answered THEN 1 END) AS answered,
        greatest(count(*), coalesce(max(meta_size), 0)) AS servers
    FROM server_states
    GROUP BY capture_id
),
steps AS (
    SELECT
        c.cluster, c.captured_at AS from_at,
        CASE WHEN a.answered = a.servers THEN 'seen' WHEN a.answered > 0 THEN 'partly' ELSE 'unseen' END AS state,
        c.captured_at + INTERVAL 15 MINUTE AS stale_at,
        coalesce(
            lead(c.captured_at) OVER (PARTITION BY c.cluster ORDER BY c.captured_at, c.capture_id),
            CASE WHEN max(c.live) OVER (PARTITION BY c.cluster) THEN current_timestamp END
        ) AS next_at
    FROM captures AS c
    JOIN answers AS a ON a.capture_id = c.capture_id
    WHERE c.kind = 'snapshot' AND c.captured_at IS NOT NULL AND NOT c.is_drill
)
SELECT cluster, state, from_at, least(next_at, stale_at) AS to_at FROM steps WHERE next_at > from_at
UNION ALL
SELECT cluster, 'unseen' AS state, stale_at AS from_at, next_at AS to_at FROM steps WHERE next_at > stale_at
