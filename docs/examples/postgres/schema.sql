-- A row goes from waiting to claimed (fetch), to accepted or rejected (reply), to done or failed (exit).
-- To run one again, set its state to waiting.
CREATE TABLE tasks (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    command    text[] NOT NULL,
    cpus       numeric NOT NULL DEFAULT 1,
    memory_mb  bigint,
    priority   integer NOT NULL DEFAULT 0,
    state      text NOT NULL DEFAULT 'waiting'
               CHECK (state IN ('waiting', 'claimed', 'accepted', 'rejected', 'done', 'failed')),
    claims     integer NOT NULL DEFAULT 0,
    claimed_by text,
    claimed_at timestamptz,
    job        bigint,
    exit_code  integer,
    reason     text,
    ended      timestamptz
);

CREATE INDEX tasks_in_order ON tasks (priority DESC, id) WHERE state IN ('waiting', 'claimed');
