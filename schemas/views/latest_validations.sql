-- The suites' standing results: the newest validation of each scope but that of drills.
WITH recent AS (
    SELECT * FROM validations WHERE validated_at IN (/* few */ SELECT max(validated_at) FROM validations GROUP BY scope)
)
SELECT v.*
FROM recent AS v
JOIN (SELECT scope, max(validated_at) AS validated_at FROM recent GROUP BY scope) AS newest
    ON newest.scope = v.scope AND newest.validated_at = v.validated_at
WHERE v.scope <> 'drills'
