about: A Dask scheduler on the first node, and a worker for each CPU of every node
parameters:
  - name: python
    about: the Python that has dask[distributed]; by default the one beside dask on the PATH
    find: |
      beside=$(dirname "$(command -v dask || echo /)")/python3
      [ -x "$beside" ] || beside=$(command -v python3)
      "$beside" -c 'import distributed'
      echo "$beside"
ports: [scheduler_port]
env:
  DASK_CONFIG: "{{dir}}/dask.yaml"
files:
  # With these, Client() needs no arguments. Every connection is mutual TLS.
  dask.yaml: |
    scheduler-address: tls://{{first}}:{{first_scheduler_port}}
    distributed:
      scheduler: {http: {routes: []}, preload: ["{{dir}}/close_http.py", "{{dir}}/mend_tls.py"]}
      worker: {http: {routes: []}, preload: ["{{dir}}/close_http.py", "{{dir}}/mend_tls.py"]}
      nanny: {preload: ["{{dir}}/mend_tls.py"]}
      client: {preload: ["{{dir}}/mend_tls.py"]}
      comm:
        require-encryption: true
        default-scheme: tls
        tls:
          ca-file: {{certificate}}
          scheduler: {cert: {{certificate}}, key: {{key}}}
          worker: {cert: {{certificate}}, key: {{key}}}
          client: {cert: {{certificate}}, key: {{key}}}
  # Dask always opens an HTTP port, which knows no authentication.
  close_http.py: |
    def dask_setup(server):
        server.http_server.stop()
  # With OpenSSL 3.4 or later, Python blames one connection's broken pipe on the next ones that it reads
  # (CPython issue 148594), so healthy workers drop out. Failing to set ciphers makes it forget the error.
  mend_tls.py: |
    import contextlib, ssl
    from tornado.iostream import SSLIOStream

    def close_fd(stream, context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)):
        with contextlib.suppress(ssl.SSLError):
            context.set_ciphers("no-such-cipher")
        super(SSLIOStream, stream).close_fd()

    SSLIOStream.close_fd = close_fd
services:
  - name: scheduler
    on: first
    run: |
      exec "$python" -m distributed.cli.dask_scheduler --protocol tls --host "$address" --port "$scheduler_port" \
        --no-dashboard --dashboard-address 127.0.0.1:0
    ready: {says: "Scheduler at:"}
    restarts: 0 # its tasks and workers would be gone
    busy: |
      exec "$python" -c 'from distributed import Client
      with Client() as client: exit(not any(client.processing().values()))'
  - name: worker
    on: each
    after: [scheduler]
    run: |
      limit=auto
      [ "$memory_mb" = 0 ] || limit=$((memory_mb / cpus))MiB
      exec "$python" -m distributed.cli.dask_worker "tls://$first:$first_scheduler_port" --protocol tls --host "$address" \
        --name "$node" --nworkers "$cpus" --nthreads 1 --memory-limit "$limit" --local-directory "$dir" \
        --no-dashboard --dashboard-address 127.0.0.1:0
    ready:
      says: "Registered to:" # as the first of this node's workers does
      check: |
        [ "$cpus" = 1 ] || exec "$python" -c 'from distributed import Client
        from os import environ
        with Client() as client: exit(sum(environ["address"] + ":" in at for at in client.nthreads()) < int(environ["cpus"]))'
