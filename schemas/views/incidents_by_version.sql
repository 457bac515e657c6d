-- Incidents by the version that the servers at fault ran when it opened, or all servers if none is named.
-- One that spans two versions counts for both. Exposure and coverage are left out, since no version causes them.
SELECT
    s.version, i.cluster, arg_max(i.account, coalesce(epoch_us(i.last_seen_at), 0)) AS account, i.rule,
    count(DISTINCT i.incident_id) AS incident_count,
    count(DISTINCT CASE WHEN i.severity = 'critical' THEN i.incident_id END) AS critical_count,
    count(DISTINCT CASE WHEN i.resolved_at IS NULL THEN i.incident_id END) AS open_count,
    min(i.opened_at) AS first_opened_at,
    max(i.opened_at) AS last_opened_at,
    max(i.account_id) AS account_id
FROM incidents AS i
LEFT JOIN server_states AS s
    ON s.capture_id = i.opened_by AND (len(i.servers) = 0 OR list_contains(i.servers, s.server))
WHERE NOT i.is_drill AND i.rule NOT IN ('fsync_exposure', 'known_bug', 'unobserved')
GROUP BY s.version, i.cluster, coalesce(i.account_id, i.account), i.rule
