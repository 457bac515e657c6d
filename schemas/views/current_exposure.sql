-- Each stream in its cluster's newest capture, and what a power cut could cost it.
SELECT
    day, observed_at, cluster, account, stream, storage, messages, write_rate, fsync_window_s,
    messages_at_risk_estimate, messages_at_risk_bound, budget_messages, budget_window_s, account_id
FROM stream_health
WHERE capture_id IN (SELECT capture_id FROM latest_captures)
    AND (day IN (/* few */ SELECT day FROM latest_days) OR day IS NULL)
