-- Each drill: what its history proves, beside what its snapshots showed alone. `caught_by` has the rules whose
-- incidents were still open at the end, and `passing` those whose incidents had healed.
WITH shown AS (
    SELECT cluster, rule, bool_or(resolved_at IS NULL) AS is_open
    FROM stored_incidents
    -- These speak of a risk, and fire whether or not anything was lost.
    WHERE rule NOT IN ('fsync_exposure', 'known_bug', 'unverified_restart')
        AND (rule <> 'unobserved' OR resolved_at IS NULL)
    GROUP BY cluster, rule
),
still_open AS (SELECT cluster, list_sort(list(rule)) AS names FROM shown WHERE is_open GROUP BY cluster),
healed AS (SELECT cluster, list_sort(list(rule)) AS names FROM shown WHERE NOT is_open GROUP BY cluster)
SELECT
    d.run_id, d.cluster, r.started_at, d.scenario, r.nats_version, r.sync_interval, d.seed,
    CASE
        WHEN array_length(v.complete_nodes) = 0 THEN 'not read'
        WHEN v.lost_count > 0 THEN 'lost'
        WHEN v.diverged_count > 0 THEN 'diverged'
        WHEN array_length(v.complete_nodes) < array_length(r.nodes) THEN 'partly read'
        WHEN v.valid THEN 'intact'
        ELSE 'invalid'
    END AS outcome,
    v.acknowledged_count, v.lost_count, v.lost_in_sync_window_count, v.lost_outside_sync_window_count, v.diverged_count,
    array_length(v.complete_nodes) AS replicas_read, array_length(r.nodes) AS replicas,
    array_to_string(still_open.names, ', ') AS caught_by, array_to_string(healed.names, ', ') AS passing, d.notes
FROM drills AS d
JOIN fault_runs AS r ON r.run_id = d.run_id
JOIN run_verdicts AS v ON v.run_id = d.run_id
LEFT JOIN still_open ON still_open.cluster = d.cluster
LEFT JOIN healed ON healed.cluster = d.cluster
