-- Each time that replicas differed, and for how long: at least from the first capture that showed it to the last,
-- and at most from the last good capture until it was resolved. The second is null while it is open.
SELECT
    incident_id, cluster, account, stream, rule, severity, certainty, servers, messages,
    last_good_at, opened_at, last_seen_at, resolved_at,
    CAST(epoch_us(last_seen_at) - epoch_us(opened_at) AS DOUBLE) / 1e6 AS at_least_s,
    CAST(epoch_us(resolved_at) - epoch_us(last_good_at) AS DOUBLE) / 1e6 AS at_most_s,
    account_id, is_lower_bound
FROM incidents
WHERE NOT is_drill AND rule IN ('replica_divergence', 'content_divergence', 'replica_missing', 'replica_stalled')
