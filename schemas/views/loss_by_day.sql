-- Lost messages by stream and by the day that the loss was first seen, proven apart from suspected.
-- With `is_lower_bound`, at least that many were lost.
SELECT
    CAST(opened_at AS DATE) AS day, cluster, arg_max(account, coalesce(epoch_us(opened_at), 0)) AS account, stream,
    count(CASE WHEN certainty = 'proven' THEN 1 END) AS proven_incidents,
    CASE WHEN bool_or(certainty = 'proven') THEN sum(CASE WHEN certainty = 'proven' THEN messages END) ELSE 0 END
        AS proven_messages,
    count(CASE WHEN certainty = 'suspected' THEN 1 END) AS suspected_incidents,
    CASE WHEN bool_or(certainty = 'suspected') THEN sum(CASE WHEN certainty = 'suspected' THEN messages END) ELSE 0 END
        AS suspected_messages,
    count(*) - count(messages) AS uncounted_incidents,
    max(account_id) AS account_id, bool_or(is_lower_bound OR messages IS NULL) AS is_lower_bound
FROM losses AS l
GROUP BY CAST(opened_at AS DATE), cluster, coalesce(l.account_id, l.account), stream
