-- The durability SLO of each stream in each month (UTC), over the part of the month in which the stream existed.
-- `seen_share` is the time in which every server was captured, and `watched_share` that in which `acklake watch` looked.
-- `good_share` is the time that was seen, less all in which the replicas may have differed: unseen time is not good.
-- With `is_lower_bound`, at least `lost_messages` were lost, and `kept_share` is at most that.
WITH days AS (
    SELECT
        cluster, account, account_id, stream, day, epoch_us(created) AS created_us,
        epoch_us(min(observed_at)) AS first_us, epoch_us(max(observed_at)) AS last_us,
        arg_min(last_seq, observed_at) AS first_seq, arg_max(last_seq, observed_at) AS last_seq,
        arg_min(messages, observed_at) AS first_held
    FROM stream_health
    WHERE day IS NOT NULL AND last_seq IS NOT NULL
    GROUP BY cluster, account, account_id, stream, day, created
),
keyed AS (
    SELECT *, coalesce(account_id, min(account_id) OVER (PARTITION BY cluster, account)) AS id
    FROM days WHERE cluster IN (SELECT cluster FROM captures WHERE NOT is_drill)
),
steps AS (
    SELECT
        *, coalesce(id, account) AS account_key,
        lag(last_seq) OVER (PARTITION BY cluster, coalesce(id, account), stream ORDER BY first_us) AS seq_before,
        lag(last_us) OVER (PARTITION BY cluster, coalesce(id, account), stream ORDER BY first_us) AS before_us
    FROM keyed
),
written AS (
    SELECT
        cluster, account_key, stream, year(day) * 12 + month(day) - 1 AS month_number,
        sum(last_seq - CASE
            WHEN created_us > before_us AND first_seq < seq_before THEN 0  -- it was made anew
            WHEN seq_before IS NOT NULL THEN seq_before
            WHEN created_us >= epoch_us(CAST(make_date(year(day), month(day), 1) AS TIMESTAMPTZ))
                THEN first_seq - coalesce(first_held, 0)
            ELSE first_seq
        END) AS growth
    FROM steps
    GROUP BY cluster, account_key, stream, year(day) * 12 + month(day) - 1
),
clusters AS (
    SELECT
        cluster, max(to_at) AS end_at, epoch_us(max(CASE WHEN state = 'seen' THEN from_at END)) AS last_seen_us
    FROM coverage_spans GROUP BY cluster
),
-- A stream lasts until a capture of every server is without it.
streams AS (
    SELECT
        s.cluster, account_key, stream, max(id) AS account_id, arg_max(account, last_us) AS account,
        least(min(created_us), min(first_us)) AS created_us, count(created_us) > 0 AS is_dated, min(day) AS first_day,
        CASE WHEN max(last_seen_us) > max(last_us) THEN max(last_us) ELSE greatest(max(last_us), epoch_us(max(end_at))) END
            AS end_us,
        CASE WHEN max(last_seen_us) > max(last_us) THEN max(day) ELSE greatest(max(day), CAST(max(end_at) AS DATE)) END
            AS last_day
    FROM steps AS s LEFT JOIN clusters AS c ON c.cluster = s.cluster
    GROUP BY s.cluster, account_key, stream
),
numbered AS (
    SELECT *, unnest(generate_series(
        year(first_day) * 12 + month(first_day) - 1, year(last_day) * 12 + month(last_day) - 1
    )) AS month_number
    FROM streams
),
dated AS (
    SELECT *, make_date(CAST(floor(month_number / 12) AS INT), CAST(month_number % 12 + 1 AS INT), 1) AS month
    FROM numbered
),
months AS (
    SELECT
        cluster, account_key, account, account_id, stream, month_number, month,
        greatest(epoch_us(CAST(month AS TIMESTAMPTZ)), CASE WHEN is_dated THEN created_us END) AS from_us,
        least(epoch_us(CAST(last_day(month) + 1 AS TIMESTAMPTZ)), end_us) AS to_us
    FROM dated
),
splits AS (
    SELECT s.cluster, s.account_key, s.stream, s.end_us, d.last_good_at, d.opened_at, d.last_seen_at, d.resolved_at
    FROM divergence_spans AS d
    JOIN streams AS s
        ON s.cluster = d.cluster AND s.stream = d.stream AND coalesce(s.account_id = d.account_id, s.account = d.account)
    WHERE d.opened_at IS NOT NULL
),
spans AS (
    SELECT 'seen' AS kind, cluster, '' AS account_key, '' AS stream, epoch_us(from_at) AS from_us, epoch_us(to_at) AS to_us
    FROM coverage_spans WHERE state = 'seen'
    UNION ALL
    SELECT 'watched', cluster, '', '', epoch_us(from_at), epoch_us(to_at) FROM watched_spans WHERE what = 'tips'
    UNION ALL
    SELECT 'diverged', cluster, account_key, stream, epoch_us(opened_at), epoch_us(last_seen_at) FROM splits
    UNION ALL
    SELECT
        'doubted', cluster, account_key, stream, epoch_us(coalesce(last_good_at, opened_at)),
        coalesce(epoch_us(resolved_at), end_us)
    FROM splits
),
-- Spans that touch or overlap are merged, so that no time counts twice.
reached AS (
    SELECT *, max(to_us) OVER (
        PARTITION BY kind, cluster, account_key, stream ORDER BY from_us, to_us ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS reached_us
    FROM spans
),
islands AS (
    SELECT *, count(CASE WHEN from_us > reached_us THEN 1 END) OVER (
        PARTITION BY kind, cluster, account_key, stream ORDER BY from_us, to_us
    ) AS island
    FROM reached
),
merged AS (
    SELECT kind, cluster, account_key, stream, min(from_us) AS from_us, max(to_us) AS to_us
    FROM islands GROUP BY kind, cluster, account_key, stream, island
),
counted_spans AS (
    SELECT kind, cluster, account_key, stream, from_us, to_us FROM merged WHERE kind <> 'doubted'
    UNION ALL
    SELECT 'doubted', d.cluster, d.account_key, d.stream, greatest(d.from_us, s.from_us), least(d.to_us, s.to_us)
    FROM merged AS d
    JOIN merged AS s ON s.cluster = d.cluster AND s.from_us < d.to_us AND d.from_us < s.to_us
    WHERE d.kind = 'doubted' AND s.kind = 'seen'
),
pieces AS (
    SELECT
        m.cluster, m.account_key, m.stream, m.month_number, s.kind,
        least(m.to_us, s.to_us) - greatest(m.from_us, s.from_us) AS length_us
    FROM months AS m
    JOIN counted_spans AS s ON s.cluster = m.cluster AND s.from_us < m.to_us AND m.from_us < s.to_us
    WHERE s.stream = '' OR (s.stream = m.stream AND s.account_key = m.account_key)
),
times AS (
    SELECT
        cluster, account_key, stream, month_number,
        CAST(sum(CASE WHEN kind = 'seen' THEN length_us END) AS DOUBLE) AS seen_us,
        CAST(sum(CASE WHEN kind = 'watched' THEN length_us END) AS DOUBLE) AS watched_us,
        CAST(sum(CASE WHEN kind = 'diverged' THEN length_us END) AS DOUBLE) AS diverged_us,
        CAST(sum(CASE WHEN kind = 'doubted' THEN length_us END) AS DOUBLE) AS doubted_us
    FROM pieces GROUP BY cluster, account_key, stream, month_number
),
lost AS (
    SELECT
        cluster, account_key, stream, month_number,
        sum(CASE WHEN l.certainty = 'proven' THEN l.messages END) AS proven,
        sum(CASE WHEN l.certainty = 'suspected' THEN l.messages END) AS suspected,
        -- Their sequences were given out twice, and the counters show them once.
        sum(CASE WHEN l.rule IN ('sequence_regression', 'acked_loss') THEN l.messages END)
            AS rolled_back,
        count(*) AS incidents, bool_or(l.is_lower_bound OR l.messages IS NULL) AS is_lower_bound
    FROM (
        -- A stream that vanished has no month after its last.
        SELECT l.certainty, l.messages, l.rule, l.is_lower_bound, s.cluster, s.account_key, s.stream, greatest(
            year(first_day) * 12 + month(first_day), least(year(last_day) * 12 + month(last_day), year(l.opened_at) * 12 + month(l.opened_at))
        ) - 1 AS month_number
        FROM losses AS l
        JOIN streams AS s
            ON s.cluster = l.cluster AND s.stream = l.stream AND coalesce(s.account_id = l.account_id, s.account = l.account)
        WHERE l.opened_at IS NOT NULL
    ) AS l
    GROUP BY cluster, account_key, stream, month_number
),
restarts AS (
    SELECT cluster, year(opened_at) * 12 + month(opened_at) - 1 AS month_number, count(*) AS unverified_restarts
    FROM open_incidents WHERE rule = 'unverified_restart'
    GROUP BY cluster, year(opened_at) * 12 + month(opened_at) - 1
),
figures AS (
    SELECT
        month, cluster, account, account_id, stream, CAST(nullif(to_us - from_us, 0) AS DOUBLE) AS total_us,
        seen_us, watched_us, diverged_us, doubted_us, coalesce(incidents, 0) AS loss_incidents,
        coalesce(unverified_restarts, 0) AS unverified_restarts,
        CAST(CASE WHEN growth IS NOT NULL THEN greatest(0, growth + coalesce(rolled_back, 0)) END AS BIGINT)
            AS written_messages,
        CAST(coalesce(proven, CASE WHEN growth IS NOT NULL THEN 0 END) AS BIGINT) AS lost_messages,
        CAST(coalesce(suspected, CASE WHEN growth IS NOT NULL THEN 0 END) AS BIGINT) AS suspected_messages,
        coalesce(is_lower_bound, false) AS is_lower_bound
    FROM months
    LEFT JOIN written USING (cluster, account_key, stream, month_number)
    LEFT JOIN times USING (cluster, account_key, stream, month_number)
    LEFT JOIN lost USING (cluster, account_key, stream, month_number)
    LEFT JOIN restarts USING (cluster, month_number)
)
SELECT
    month, cluster, account, stream, written_messages, lost_messages, is_lower_bound, suspected_messages, loss_incidents,
    unverified_restarts,
    1 - CAST(lost_messages AS DOUBLE) / nullif(greatest(written_messages, lost_messages), 0) AS kept_share,
    coalesce(total_us, 0) / 1e6 AS total_s,
    coalesce(coalesce(seen_us, 0) / total_us, 0) AS seen_share,
    coalesce(coalesce(watched_us, 0) / total_us, 0) AS watched_share,
    coalesce(diverged_us, 0) / 1e6 AS diverged_s,
    coalesce((coalesce(seen_us, 0) - coalesce(doubted_us, 0)) / total_us, 0) AS good_share,
    account_id
FROM figures
