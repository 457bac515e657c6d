-- The failed expectations that make the verdict, by cluster (null for all). Incidents that are silenced, accepted or closed do not count.
-- A failure that names no incident has its `streams`, where they are known.
WITH failed AS (
    SELECT * FROM latest_validations WHERE verdict <> 'ok'
),
by_incident AS (
    SELECT suite, expectation, scope, verdict, unnest(incident_ids) AS incident_id FROM failed
),
by_cluster AS (
    SELECT suite, expectation, scope, verdict, unnest(clusters) AS cluster, error, streams FROM failed WHERE incident_ids IS NULL
)
SELECT
    suite, expectation, scope, verdict, cluster, CAST(NULL AS VARCHAR) AS incident_id, error,
    list_filter(streams, lambda named: named.cluster = cluster) AS streams
FROM by_cluster
UNION ALL
SELECT suite, expectation, scope, verdict, NULL, NULL, error, streams FROM failed WHERE incident_ids IS NULL AND clusters IS NULL
UNION ALL
SELECT f.suite, f.expectation, f.scope, f.verdict, i.cluster, i.incident_id, NULL, NULL
FROM by_incident AS f
JOIN open_incidents AS i ON i.incident_id = f.incident_id AND i.silenced_until IS NULL
    AND (i.acceptance_reason IS NULL OR f.verdict <> 'warning')
