-- The stored incidents, with what people decided: `resolution_note`, `resolved_by` and `is_not_a_loss`;
-- `silenced_until`, `silence_reason` and `silenced_by`; `acceptance_reason`, `accepted_by` and `accepted_up_to`.
-- A standing risk's `risk_size` is its
-- messages at risk, or its number of known bugs, and it is accepted only while that is within `accepted_up_to`.
-- Those of drills are here, marked `is_drill`, and in no view that is built on this one.
WITH muted AS (
    SELECT
        i.incident_id, max(s.expires_at) AS silenced_until, arg_max(s.reason, s.expires_at) AS silence_reason,
        arg_max(s.created_by, s.expires_at) AS silenced_by
    FROM stored_incidents AS i
    CROSS JOIN (VALUES (true), (false)) AS naming (by_id)
    JOIN silences AS s
        ON s.expires_at > current_timestamp
        AND coalesce(s.starts_at <= current_timestamp, true)
        AND (
            s.servers_pattern IS NULL
            OR (len(i.servers) > 0 AND regexp_matches(array_to_string(i.servers, chr(10)), s.servers_pattern))
        )
        AND regexp_matches(
            concat_ws(
                chr(10), coalesce(i.cluster, ''), coalesce(CASE WHEN by_id THEN i.account_id END, i.account, ''),
                coalesce(i.stream, ''), i.rule
            ),
            s.pattern
        )
    GROUP BY i.incident_id
),
sized AS (
    SELECT *, CASE rule
        WHEN 'fsync_exposure' THEN messages
        WHEN 'known_bug' THEN TRY_CAST(regexp_extract(summary, 'lacks the fix for ([0-9]+) of', 1) AS BIGINT)
    END AS risk_size
    FROM stored_incidents
)
SELECT
    i.incident_id, i.rule, i.severity, i.certainty, i.cluster, i.account, i.stream, i.created, i.consumer,
    i.servers, i.trusted, i.from_seq, i.to_seq, i.messages, i.is_loss, i.summary,
    i.last_good_at, i.opened_at, i.last_seen_at, coalesce(i.resolved_at, r.resolved_at) AS resolved_at,
    i.opened_by, i.shown_by, i.ended_by,
    r.note AS resolution_note, muted.silenced_until, muted.silence_reason,
    drilled.cluster IS NOT NULL AS is_drill, i.account_id,
    -- What these rules count as lost is a bound, also in a row that is older than the column.
    coalesce(i.is_lower_bound, i.is_loss AND i.rule IN ('sequence_regression', 'stream_vanished'), false) AS is_lower_bound,
    i.window_from, i.window_to, coalesce(i.waits_for_report, false) AS waits_for_report,
    r.resolved_by, muted.silenced_by,
    i.risk_size, a.reason AS acceptance_reason, a.accepted_by, a.up_to AS accepted_up_to,
    coalesce(r.is_not_a_loss, false) AS is_not_a_loss
FROM sized AS i
LEFT JOIN acceptances AS a
    ON a.incident_id = i.incident_id AND i.severity <> 'critical' AND coalesce(i.risk_size, 0) <= a.up_to
LEFT JOIN resolutions AS r
    ON r.incident_id = i.incident_id
    AND CASE
        WHEN i.is_loss THEN NOT coalesce(i.from_seq < r.from_seq OR i.to_seq > r.to_seq, false)
        ELSE NOT coalesce(i.last_seen_at > r.last_seen_at, false)
    END
LEFT JOIN (SELECT DISTINCT cluster FROM captures WHERE is_drill) AS drilled ON drilled.cluster = i.cluster
LEFT JOIN muted ON muted.incident_id = i.incident_id
