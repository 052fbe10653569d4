import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer;

/** WordCount FOLDER copies the local folder "text" to HDFS, counts its words into FOLDER, and prints the counts. */
public class WordCount {
  public static class Split extends Mapper<LongWritable, Text, Text, LongWritable> {
    /** Holds the task until the test has killed the leader. */
    @Override
    protected void setup(Context context) throws IOException, InterruptedException {
      var gate = java.nio.file.Path.of(context.getConfiguration().get("gate"));
      Files.writeString(gate.resolve("computing"), "began\n");
      while (!Files.exists(gate.resolve("go"))) Thread.sleep(50);
    }

    @Override
    protected void map(LongWritable offset, Text line, Context context) throws IOException, InterruptedException {
      for (String word : line.toString().split(" ")) context.write(new Text(word), new LongWritable(1));
    }
  }

  public static void main(String[] args) throws Exception {
    var conf = new Configuration();
    conf.set("gate", System.getProperty("user.dir"));
    FileSystem hdfs = FileSystem.get(conf);
    Path input = new Path(args[0] + "-input"), output = new Path(args[0]);
    hdfs.copyFromLocalFile(new Path("text"), input);

    Job job = Job.getInstance(conf, "word count");
    job.setJarByClass(WordCount.class);
    job.setMapperClass(Split.class);
    job.setCombinerClass(LongSumReducer.class);
    job.setReducerClass(LongSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(LongWritable.class);
    FileInputFormat.addInputPath(job, input);
    FileOutputFormat.setOutputPath(job, output);
    if (!job.waitForCompletion(true)) System.exit(1);
    try (var counts = hdfs.open(new Path(output, "part-r-00000"))) {
      System.out.print(new String(counts.readAllBytes(), StandardCharsets.UTF_8));
    }
  }
}
