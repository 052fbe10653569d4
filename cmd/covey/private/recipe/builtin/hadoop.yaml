about: Hadoop 3, with NameNode and ResourceManager on the first node, DataNode and NodeManager on each
unauthenticated: true # without Kerberos, Hadoop believes whatever name a client gives
memory: 4G
ports: [namenode_port, yarn_port, scheduler_port, tracker_port, yarn_web_port, shuffle_port]
parameters:
  - name: hadoop_home
    about: where Hadoop is installed; by default $HADOOP_HOME, or that of hadoop on the PATH
    find: |
      [ -z "$HADOOP_HOME" ] || exec printenv HADOOP_HOME
      program=$(command -v hadoop)
      dirname "$(dirname "$(readlink -f "$program")")"
  - name: java_home
    about: where Java is installed; by default $JAVA_HOME, or that of java on the PATH
    find: |
      [ -z "$JAVA_HOME" ] || exec printenv JAVA_HOME
      program=$(command -v java)
      dirname "$(dirname "$(readlink -f "$program")")"
  - name: hdfs
    about: an existing HDFS to use, such as hdfs://namenode:8020; by default the cluster has its own
    default: hdfs://{{first}}:{{first_namenode_port}}
  - name: hdfs_user
    about: your name in HDFS; by default $HADOOP_USER_NAME, or that of your account
    find: printenv HADOOP_USER_NAME || id -un
  - name: jars
    about: Hadoop's class path; by default that of a distribution
    find: |
      share=$hadoop_home/share/hadoop
      for part in common hdfs yarn yarn/timelineservice mapreduce; do
        printf '%s/*:%s/lib/*:' "$share/$part" "$share/$part"
      done
      printf '%s/hdfs' "$share" # has the web pages, without which no daemon of HDFS starts
env:
  JAVA_HOME: "{{java_home}}"
  HADOOP_HOME: "{{hadoop_home}}"
  HADOOP_USER_NAME: "{{hdfs_user}}"
  HADOOP_CONF_DIR: "{{dir}}"
  HADOOP_LOG_DIR: "{{dir}}/logs"
  CLASSPATH: "{{dir}}:{{jars}}"
path: ["{{hadoop_home}}/bin", "{{java_home}}/bin"]
files:
  # A client's settings travel with its jobs, so the site files hold nothing that is true of one node alone.
  core-site.xml: |
    <configuration>
      <property><name>fs.defaultFS</name><value>{{hdfs}}</value></property>
    </configuration>
  hdfs-site.xml: |
    <configuration>
      <property><name>dfs.namenode.datanode.registration.ip-hostname-check</name><value>false</value></property>
    </configuration>
  yarn-site.xml: |
    <configuration>
      <property><name>yarn.resourcemanager.hostname</name><value>{{first}}</value></property>
      <property><name>yarn.resourcemanager.address</name><value>{{first}}:{{first_yarn_port}}</value></property>
      <property><name>yarn.resourcemanager.scheduler.address</name><value>{{first}}:{{first_scheduler_port}}</value></property>
      <property><name>yarn.resourcemanager.resource-tracker.address</name><value>{{first}}:{{first_tracker_port}}</value></property>
      <property><name>yarn.resourcemanager.webapp.address</name><value>{{first}}:{{first_yarn_web_port}}</value></property>
      <property><name>yarn.resourcemanager.admin.address</name><value>{{first}}:0</value></property>
      <property><name>yarn.scheduler.minimum-allocation-mb</name><value>256</value></property>
      <property><name>yarn.scheduler.maximum-allocation-mb</name><value>{{memory_mb}}</value></property>
      <property><name>yarn.scheduler.maximum-allocation-vcores</name><value>{{cpus}}</value></property>
      <property><name>yarn.nodemanager.aux-services</name><value>mapreduce_shuffle</value></property>
      <property><name>yarn.nodemanager.vmem-check-enabled</name><value>false</value></property>
      <!-- Or a node whose disk is nine tenths full would run nothing, and jobs would wait for ever. -->
      <property><name>yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage</name><value>100</value></property>
      <property><name>yarn.nodemanager.env-whitelist</name><value>JAVA_HOME,HADOOP_HOME,HADOOP_CONF_DIR,HADOOP_USER_NAME,PATH,LANG,TZ</value></property>
      <property><name>yarn.application.classpath</name><value>$HADOOP_CONF_DIR,{{jars}}</value></property>
    </configuration>
  capacity-scheduler.xml: |
    <configuration>
      <property><name>yarn.scheduler.capacity.root.queues</name><value>default</value></property>
      <property><name>yarn.scheduler.capacity.root.default.capacity</name><value>100</value></property>
      <property><name>yarn.scheduler.capacity.maximum-am-resource-percent</name><value>0.5</value></property>
    </configuration>
  mapred-site.xml: |
    <configuration>
      <property><name>mapreduce.framework.name</name><value>yarn</value></property>
      <property><name>mapreduce.application.classpath</name><value>{{jars}}</value></property>
      <property><name>mapreduce.jvm.add-opens-as-default</name><value>true</value></property>
      <!-- The default, below /tmp, belongs to whoever was first to use a shared HDFS. -->
      <property><name>yarn.app.mapreduce.am.staging-dir</name><value>/user/{{hdfs_user}}/.staging</value></property>
      <property><name>yarn.app.mapreduce.am.resource.mb</name><value>1024</value></property>
      <property><name>yarn.app.mapreduce.am.command-opts</name><value>-Xmx768m</value></property>
    </configuration>
  log4j.properties: |
    log4j.rootLogger=INFO,console
    log4j.appender.console=org.apache.log4j.ConsoleAppender
    log4j.appender.console.target=System.err
    log4j.appender.console.layout=org.apache.log4j.PatternLayout
    log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{1}: %m%n
  # sh hadoop.sh CLASS ARG... runs one of Hadoop's programs, with all that it writes in the cluster's folder.
  hadoop.sh: |
    class=org.apache.hadoop.$1
    shift
    exec "$java_home/bin/java" -XX:+UseSerialGC -XX:-UsePerfData -Xmx512m --add-opens=java.base/java.lang=ALL-UNNAMED \
      -Djava.io.tmpdir="$dir" -Dhadoop.tmp.dir="$dir/data" -Dhadoop.log.dir="$dir/logs" -Dyarn.log.dir="$dir/logs" \
      -Djava.library.path="$hadoop_home/lib/native" "$class" "$@"
services:
  - name: namenode
    on: first
    external: hdfs
    prepare: sh "$dir/hadoop.sh" hdfs.server.namenode.NameNode -format -nonInteractive
    run: exec sh "$dir/hadoop.sh" hdfs.server.namenode.NameNode -D dfs.namenode.http-address="$address:0"
    ready: {says: NameNode RPC up at}
  - name: resourcemanager
    on: first
    run: |
      exec sh "$dir/hadoop.sh" yarn.server.resourcemanager.ResourceManager \
        -D yarn.node-attribute.fs-store.root-dir="file://$dir/attributes"
    ready: {says: Transitioned to active state}
    restarts: 0 # its applications would be gone
    busy: sh "$dir/hadoop.sh" yarn.client.cli.ApplicationCLI application -list | grep -q application_
  - name: datanode
    on: each
    after: [namenode]
    external: hdfs
    run: |
      exec sh "$dir/hadoop.sh" hdfs.server.datanode.DataNode -D dfs.datanode.hostname="$address" \
        -D dfs.datanode.address="$address:0" -D dfs.datanode.ipc.address="$address:0" -D dfs.datanode.http.address="$address:0"
    ready: {says: successfully registered with NN}
  - name: nodemanager
    on: each
    after: [namenode, resourcemanager]
    # The user's home in HDFS; making it also shows that an external one answers.
    prepare: |
      [ "$memory_mb" -ge 3584 ] || { echo "give it a --memory of at least 3584M"; exit 1; }
      [ "$address" != "$first" ] || sh "$dir/hadoop.sh" fs.FsShell -mkdir -p "/user/$hdfs_user"
    # Containers get what the daemons leave.
    run: |
      exec sh "$dir/hadoop.sh" yarn.server.nodemanager.NodeManager \
        -D yarn.nodemanager.hostname="$address" -D yarn.nodemanager.bind-host="$address" \
        -D yarn.nodemanager.localizer.address="$address:0" -D yarn.nodemanager.webapp.address="$address:0" \
        -D mapreduce.shuffle.port="$shuffle_port" \
        -D yarn.nodemanager.resource.cpu-vcores="$cpus" -D yarn.nodemanager.resource.memory-mb=$((memory_mb - 1536))
    ready: {says: Registered with ResourceManager}
