-- A reply may come twice, or after the result or another node's claim, so it changes only what this node has claimed.
-- Locking in order keeps it from a deadlock with exit.
WITH mine AS (
    SELECT id FROM tasks
    WHERE id = ANY (ARRAY(SELECT (line->>'id')::bigint FROM input)) AND state = 'claimed' AND claimed_by = :'node'
    ORDER BY id FOR UPDATE
)
UPDATE tasks SET
    state = CASE WHEN (line->'accepted')::boolean THEN 'accepted' WHEN (line->'retry')::boolean THEN 'waiting' ELSE 'rejected' END,
    job = (line->'job')::bigint, reason = line->>'reason'
FROM input
WHERE id = ANY (ARRAY(SELECT id FROM mine)) AND id = (line->>'id')::bigint;
