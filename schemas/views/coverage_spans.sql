-- Each cluster's time since its oldest capture that retention has kept, cut into spans: `seen`,
-- `partly` (a server was silent) or `unseen`. A capture vouches for the time until the next, but for 15 minutes at most.
-- A live cluster's time runs until now. `day` is that of the capture that a span follows: filter on it to read less.
WITH answers AS (
    SELECT
        day, capture_id, count(CASE WHEN answered THEN 1 END) AS answered,
        greatest(count(*), coalesce(max(meta_size), 0)) AS servers
    FROM server_states
    GROUP BY day, capture_id
),
timed AS (
    SELECT
        cluster, capture_id, captured_at AS from_at, captured_at + INTERVAL 15 MINUTE AS stale_at,
        coalesce(
            lead(captured_at) OVER (PARTITION BY cluster ORDER BY captured_at, capture_id),
            CASE WHEN max(live) OVER (PARTITION BY cluster) THEN current_timestamp END
        ) AS next_at
    FROM captures
    WHERE kind = 'snapshot' AND captured_at IS NOT NULL AND NOT is_drill
)
SELECT
    cluster,
    CASE WHEN is_gap OR answered = 0 THEN 'unseen' WHEN answered = servers THEN 'seen' ELSE 'partly' END AS state,
    CASE WHEN is_gap THEN stale_at ELSE timed.from_at END AS from_at,
    CASE WHEN is_gap THEN next_at ELSE least(next_at, stale_at) END AS to_at,
    day
FROM timed
JOIN answers USING (capture_id)
CROSS JOIN (VALUES (false), (true)) AS halves (is_gap)
WHERE next_at > CASE WHEN is_gap THEN stale_at ELSE timed.from_at END
