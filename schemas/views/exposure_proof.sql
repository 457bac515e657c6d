-- Each power cut of a drill: what the last snapshot before it said was at risk, beside the acks up to that snapshot's
-- `last_seq` that no replica had in the end (`lost_count`), or that some fully read one lacked (`missing_count`).
-- `bound_holds` tests the bound against the second, which is never smaller. It is null if no replica was fully read.
WITH before_cut AS (
    SELECT
        d.run_id, d.scenario, r.started_at, r.nats_version, r.sync_interval, v.complete_nodes, f.effective_ns AS cut_ns,
        CAST(epoch_us(r.started_at) + f.started_ns / 1000 - epoch_us(h.observed_at) AS DOUBLE) / 1e6 AS snapshot_age_s,
        h.last_seq, h.fsync_window_s, h.messages_at_risk_estimate, h.messages_at_risk_bound,
        row_number() OVER (PARTITION BY d.run_id, f.index ORDER BY h.observed_at DESC) AS place
    FROM drills AS d
    JOIN fault_runs AS r ON r.run_id = d.run_id
    JOIN run_verdicts AS v ON v.run_id = d.run_id
    JOIN faults AS f ON f.run_id = d.run_id AND f.kind = 'power_cut'
    JOIN stream_health AS h
        ON h.cluster IN (d.cluster, d.cluster || ':exposure')
        AND epoch_us(h.observed_at) - epoch_us(r.started_at) <= f.started_ns / 1000
),
-- Sequences are given out again after a loss, so an ack belongs to the snapshot only if it was also sent before the cut.
acks AS (
    SELECT
        c.run_id, c.cut_ns, a.writer, a.counter, count(held.server) AS copies,
        count(CASE WHEN list_contains(c.complete_nodes, held.server) THEN 1 END) < max(array_length(c.complete_nodes))
            AS is_missing
    FROM before_cut AS c
    JOIN publish_acks AS a
        ON a.run_id = c.run_id AND a.outcome = 'acked' AND a.stream_seq <= c.last_seq AND a.invoked_ns <= c.cut_ns
    LEFT JOIN replica_contents AS held
        ON held.run_id = a.run_id AND held.writer = a.writer AND a.counter BETWEEN held.from_counter AND held.to_counter
    WHERE c.place = 1
    GROUP BY c.run_id, c.cut_ns, a.writer, a.counter
),
counted AS (
    SELECT
        run_id, cut_ns, count(*) AS acknowledged_count, count(CASE WHEN copies = 0 THEN 1 END) AS lost_count,
        count(CASE WHEN copies = 0 OR is_missing THEN 1 END) AS missing_count
    FROM acks
    GROUP BY run_id, cut_ns
)
SELECT
    c.run_id, c.started_at, c.scenario, c.nats_version, c.sync_interval, c.snapshot_age_s, c.last_seq, c.fsync_window_s,
    n.acknowledged_count, c.messages_at_risk_estimate, c.messages_at_risk_bound, n.lost_count, n.missing_count,
    CASE WHEN array_length(c.complete_nodes) > 0 THEN n.missing_count <= c.messages_at_risk_bound END AS bound_holds
FROM before_cut AS c
JOIN counted AS n ON n.run_id = c.run_id AND n.cut_ns = c.cut_ns
WHERE c.place = 1
