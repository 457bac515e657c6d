-- What a power cut could have cost each account, at each capture. Filter on `day` to read less.
SELECT
    day, observed_at, capture_id, cluster, account,
    count(*) AS streams,
    count(*) - count(messages_at_risk_bound) AS streams_not_known,
    max(fsync_window_s) AS fsync_window_s,
    sum(messages_at_risk_estimate) AS messages_at_risk_estimate,
    sum(messages_at_risk_bound) AS messages_at_risk_bound,
    account_id
FROM stream_health AS h
WHERE NOT EXISTS (SELECT 1 FROM captures AS c WHERE c.is_drill AND c.capture_id = h.capture_id)
GROUP BY day, observed_at, capture_id, cluster, account, account_id
