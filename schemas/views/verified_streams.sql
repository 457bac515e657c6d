-- How far each stream's messages have been compared on every replica, and when, as of its cluster's newest capture.
SELECT
    r.cluster, r.account, r.stream, r.observed_at, r.outcome, r.reason,
    r.verified_from_seq, r.verified_to_seq, r.wholly_verified_at
FROM stream_readings AS r
JOIN latest_captures AS c ON c.capture_id = r.capture_id
WHERE r.source IN ('scrub', 'store') AND (day IN (/* few */ SELECT day FROM latest_days) OR day IS NULL)
