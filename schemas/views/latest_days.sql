-- The day of each cluster's newest snapshot. A query for the present reads only these partitions, and the undated one.
SELECT cluster, CAST(max(captured_at) AS DATE) AS day
FROM captures
WHERE kind = 'snapshot' AND NOT is_drill
GROUP BY cluster
