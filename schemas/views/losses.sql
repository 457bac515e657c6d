-- The incidents in which a stream lost messages. One that was closed by hand still counts, unless as not a loss.
-- One whose messages came back does not. A loss that several rules see counts once, by the incident that has most messages.
-- With `is_lower_bound`, at least that many were lost, and what was published in the window may also be gone.
WITH seen AS (
    SELECT * FROM incidents
    WHERE is_loss AND NOT is_not_a_loss AND NOT is_drill
        AND incident_id IN (SELECT incident_id FROM stored_incidents WHERE resolved_at IS NULL)
        AND rule IN (
            'sequence_regression', 'stream_vanished', 'acked_loss', 'unexplained_removal', 'corrupt_record', 'truncated_block'
        )
),
outdone AS (
    SELECT DISTINCT a.incident_id
    FROM seen AS a
    JOIN seen AS b
        ON a.cluster = b.cluster AND a.stream = b.stream AND a.created = b.created
        AND coalesce(a.account_id = b.account_id, a.account = b.account)
        AND a.rule <> b.rule AND a.from_seq <= b.to_seq AND b.from_seq <= a.to_seq
        AND ('acked_loss' IN (a.rule, b.rule)
            OR ('unexplained_removal' IN (a.rule, b.rule) AND 'sequence_regression' NOT IN (a.rule, b.rule)))
    WHERE (b.certainty = 'proven' AND a.certainty <> 'proven') OR (b.certainty = a.certainty AND (
        coalesce(b.messages, 0) > coalesce(a.messages, 0)
        OR (coalesce(b.messages, 0) = coalesce(a.messages, 0) AND b.rule < a.rule)
    ))
)
SELECT
    incident_id, opened_at, cluster, account, stream, rule, certainty, from_seq, to_seq, messages,
    account_id, is_lower_bound, window_from, window_to, resolved_at
FROM seen
WHERE incident_id NOT IN (SELECT incident_id FROM outdone)
