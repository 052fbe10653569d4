-- A result may come twice, so one that the row has had is passed over. Locking in order keeps it from a deadlock with reply.
WITH locked AS (
    SELECT id FROM tasks WHERE id = ANY (ARRAY(SELECT (line->>'id')::bigint FROM input)) ORDER BY id FOR UPDATE
)
UPDATE tasks SET
    state = CASE line->>'state' WHEN 'succeeded' THEN 'done' ELSE 'failed' END,
    job = (line->'job')::bigint, exit_code = (line->'exit_code')::integer, reason = line->>'reason', ended = (line->>'ended')::timestamptz
FROM input
WHERE id = ANY (ARRAY(SELECT id FROM locked)) AND id = (line->>'id')::bigint
    AND ended IS DISTINCT FROM (line->>'ended')::timestamptz;
