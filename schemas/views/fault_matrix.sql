-- Loss and divergence in fault tests, by server version, mix of faults (for a drill, its scenario) and sync mode.
SELECT
    r.nats_version,
    coalesce(d.scenario, nullif(array_to_string(r.fault_kinds, ','), ''), 'none') AS faults,
    r.sync_interval,
    count(*) AS runs,
    count_if(v.valid) AS valid_runs,
    count_if(v.lost_count > 0) AS runs_with_loss,
    count_if(v.diverged_count > 0) AS runs_with_divergence,
    count_if(array_length(v.complete_nodes) < array_length(r.nodes) OR r.reject_count > 0) AS runs_not_fully_read,
    sum(v.acknowledged_count) AS acknowledged_count,
    sum(v.lost_count) AS lost_count,
    sum(v.lost_in_sync_window_count) AS lost_in_sync_window_count,
    sum(v.lost_outside_sync_window_count) AS lost_outside_sync_window_count,
    sum(v.diverged_count) AS diverged_count,
    list_sort(list(r.run_id)) AS run_ids
FROM fault_runs AS r
INNER JOIN run_verdicts AS v ON v.run_id = r.run_id
LEFT JOIN drills AS d ON d.run_id = r.run_id
GROUP BY 1, 2, 3
