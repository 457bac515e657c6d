-- The stored captures, with `is_drill` filled in where a row is older than that column.
SELECT * EXCLUDE (is_drill), coalesce(is_drill, source = 'drill' OR cluster LIKE 'drill:%', false) AS is_drill
FROM stored_captures
