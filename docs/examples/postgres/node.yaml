# For `covey up --config`, on each node that should pull. The database is named in the user's ~/.pg_service.conf.
sources:
  - name: tasks
    user: batch
    queue: default
    fetch: PGSERVICE=tasks /etc/covey/postgres/hook fetch
    reply: PGSERVICE=tasks /etc/covey/postgres/hook reply
    exit: PGSERVICE=tasks /etc/covey/postgres/hook exit
    poll: 10s
