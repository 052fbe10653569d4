import java.io.FileReader;
import java.io.IOException;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.DelegateToFileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/**
 * Starts a cluster from yarn.properties, acts as an unmanaged master, and prints each sample in microseconds.
 * Arguments: grant|launch SAMPLES POLL_MS COMMAND
 */
public class Yarn {
  static final long WARM_UP_NANOS = 15_000_000_000L;

  final AMRMClient<ContainerRequest> manager = AMRMClient.createAMRMClient();
  final NMClient nodes = NMClient.createNMClient();
  final long pollNanos;

  public static void main(String[] args) {
    // Hadoop's threads would keep the JVM alive, whether after a failure or at the end.
    try {
      Yarn master = new Yarn(startCluster(), (long) (Double.parseDouble(args[2]) * 1e6));
      String command = args[0].equals("launch") ? args[3] : null;
      for (long start = System.nanoTime(); System.nanoTime() - start < WARM_UP_NANOS;) master.sample(command);
      for (int i = Integer.parseInt(args[1]); i > 0; i--) {
        // A random pause keeps requests from locking on to a heartbeat.
        LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(10_000_000, 30_000_000));
        System.out.println(master.sample(command) / 1000);
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
    Runtime.getRuntime().halt(0);
  }

  static Configuration startCluster() throws Exception {
    Properties settings = new Properties();
    settings.load(new FileReader("yarn.properties"));
    Configuration conf = new YarnConfiguration();
    settings.forEach((name, value) -> conf.set((String) name, (String) value));
    MiniYARNCluster cluster = new MiniYARNCluster("peer", 3, 1, 1, false);
    cluster.init(conf);
    cluster.start();
    if (!cluster.waitForNodeManagersToConnect(60_000)) throw new IOException("the nodes did not connect");
    return cluster.getConfig();
  }

  Yarn(Configuration conf, long pollNanos) throws Exception {
    this.pollNanos = pollNanos;
    YarnClient client = YarnClient.createYarnClient();
    client.init(conf);
    client.start();
    ApplicationSubmissionContext app = client.createApplication().getApplicationSubmissionContext();
    app.setUnmanagedAM(true);
    app.setAMContainerSpec(launchContext(List.of()));
    ApplicationId id = client.submitApplication(app);
    while (client.getAMRMToken(id) == null) Thread.sleep(100);
    UserGroupInformation.getCurrentUser().addToken(client.getAMRMToken(id));
    manager.init(conf);
    manager.start();
    manager.registerApplicationMaster("", 0, "");
    nodes.init(conf);
    nodes.start();
  }

  static ContainerLaunchContext launchContext(List<String> commands) {
    return ContainerLaunchContext.newInstance(Map.of(), Map.of(), commands, null, null, null);
  }

  /** Nanoseconds from a request to its grant or, given a command, to the news of its end. Leaves the cluster empty. */
  long sample(String command) throws Exception {
    ContainerRequest request = new ContainerRequest(Resource.newInstance(1024, 1), null, null, Priority.newInstance(0));
    long start = System.nanoTime();
    manager.addContainerRequest(request);
    Container container = await(AllocateResponse::getAllocatedContainers);
    long granted = System.nanoTime();
    manager.removeContainerRequest(request);
    if (command == null) manager.releaseAssignedContainer(container.getId());
    else nodes.startContainer(container, launchContext(List.of(command)));
    ContainerStatus end = await(AllocateResponse::getCompletedContainersStatuses);
    long ended = System.nanoTime();
    if (!end.getContainerId().equals(container.getId()) || command != null && end.getExitStatus() != 0) {
      throw new IOException(container.getId() + " did not end as it should: " + end);
    }
    return (command == null ? granted : ended) - start;
  }

  /** Polls for one piece of news, since allocate never waits. Any other would spoil a sample. */
  <T> T await(Function<AllocateResponse, List<T>> kind) throws Exception {
    for (; ; LockSupport.parkNanos(pollNanos)) {
      AllocateResponse answer = manager.allocate(0);
      int news = answer.getAllocatedContainers().size() + answer.getCompletedContainersStatuses().size();
      if (news == 0) continue;
      if (news > 1 || kind.apply(answer).isEmpty()) throw new IOException("unexpected news: " + answer);
      return kind.apply(answer).get(0);
    }
  }

  /** Stands in for libhadoop, which Maven lacks and without which Hadoop starts a process for every chmod. */
  public static class LocalFs extends DelegateToFileSystem {
    public LocalFs(URI uri, Configuration conf) throws IOException, URISyntaxException {
      super(uri, new RawLocalFileSystem() {
        @Override
        public void setPermission(Path path, FsPermission mode) throws IOException {
          Files.setAttribute(pathToFile(path).toPath(), "unix:mode", (int) mode.toShort());
        }
      }, conf, "file", false);
    }

    @Override
    public int getUriDefaultPort() {
      return -1;
    }
  }
}
