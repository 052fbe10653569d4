about: Standalone Spark 4, with its master on the first node and a worker on each
memory: 3G
parameters:
  - name: spark_home
    about: where Spark is installed; by default $SPARK_HOME, or that of spark-submit on the PATH
    find: |
      [ -z "$SPARK_HOME" ] || exec printenv SPARK_HOME
      bin=$(dirname "$(readlink -f "$(command -v spark-submit || echo /)")")
      [ ! -f "$bin/find_spark_home.py" ] || exec "$bin/find_spark_home.py" # installed by pip
      [ -x "$bin/spark-class" ] && dirname "$bin"
ports: [master_port, master_web_port, worker_web_port]
env:
  SPARK_HOME: "{{spark_home}}"
  SPARK_CONF_DIR: "{{dir}}"
  SPARK_LOCAL_IP: "{{address}}"
  SPARK_LOCAL_HOSTNAME: "{{address}}"
  SPARK_LOCAL_DIRS: "{{dir}}"
path: ["{{spark_home}}/bin"]
files:
  # The web pages of the master and workers cannot be turned off, so they want a token signed with the secret.
  spark-defaults.conf: |
    spark.master spark://{{first}}:{{first_master_port}}
    spark.authenticate true
    spark.authenticate.secret {{secret}}
    spark.network.crypto.enabled true
    spark.network.crypto.authEngineVersion 2
    spark.network.crypto.cipher AES/GCM/NoPadding
    spark.master.rest.enabled false
    spark.ui.enabled false
    spark.ui.filters org.apache.spark.ui.JWSFilter
    spark.org.apache.spark.ui.JWSFilter.param.secretKey {{secret}}
services:
  - name: master
    on: first
    run: |
      SPARK_DAEMON_MEMORY=512m exec "$spark_home/bin/spark-class" org.apache.spark.deploy.master.Master \
        --host "$address" --port "$master_port" --webui-port "$master_web_port"
    ready: {says: "New state: ALIVE"}
    restarts: 0 # its applications would be gone
  - name: worker
    on: each
    after: [master]
    # Executors' heaps get three quarters of what the daemons leave.
    prepare: |
      [ "$memory_mb" -ge 2560 ] || { echo "give it a --memory of at least 2560M"; exit 1; }
    run: |
      SPARK_DAEMON_MEMORY=512m exec "$spark_home/bin/spark-class" org.apache.spark.deploy.worker.Worker \
        --host "$address" --webui-port "$worker_web_port" --work-dir "$dir/work" \
        --cores "$cpus" --memory "$(((memory_mb - 1024) * 3 / 4))M" "spark://$first:$first_master_port"
    ready: {says: Successfully registered with master}
    # A worker's living children are the executors and drivers of running applications.
    busy: grep -qs "^[0-9]* (java) [^Z] $pid " /proc/[0-9]*/stat
