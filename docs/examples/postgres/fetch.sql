-- Claims the top rows that fit together. The first is taken even if it does not, so that covey reserves room for it.
-- A claim that no reply has confirmed expires, since its machine may have died.
WITH free AS (
    SELECT (line->>'tasks')::integer AS tasks, (line->>'cpus')::numeric AS cpus, (line->>'memory')::bigint >> 20 AS memory_mb
    FROM input
), top AS (
    SELECT id, priority, cpus, memory_mb FROM tasks
    WHERE state = 'waiting' OR state = 'claimed' AND claimed_at < now() - :'claim'::interval
    ORDER BY priority DESC, id
    LIMIT (SELECT tasks FROM free)
    FOR UPDATE SKIP LOCKED
), summed AS (
    SELECT id, row_number() OVER up_to AS place, sum(cpus) OVER up_to AS cpus, sum(coalesce(memory_mb, 0)) OVER up_to AS memory_mb
    FROM top WINDOW up_to AS (ORDER BY priority DESC, id)
), claimed AS (
    UPDATE tasks SET state = 'claimed', claims = claims + 1, claimed_by = :'node', claimed_at = now()
    WHERE id = ANY (ARRAY(
        SELECT id FROM summed, free WHERE place = 1 OR summed.cpus <= free.cpus AND summed.memory_mb <= free.memory_mb))
    RETURNING id, priority, command, cpus, memory_mb
)
SELECT json_build_object('id', id, 'command', command, 'cpus', cpus, 'memory', memory_mb || 'M')
FROM claimed ORDER BY priority DESC, id;
