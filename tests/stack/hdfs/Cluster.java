import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** Serves HDFS on loopback until it is killed. The arguments are the name node's port and a folder for data. */
public class Cluster {
    public static void main(String[] arguments) throws Exception {
        var configuration = new Configuration();
        // Small blocks, so that an object of a test spans several.
        configuration.set("dfs.blocksize", "4m");
        new MiniDFSCluster.Builder(configuration, new File(arguments[1]))
                .nameNodePort(Integer.parseInt(arguments[0]))
                .build()
                .waitActive();
        System.out.println("HDFS is up");
        Thread.currentThread().join();
    }
}
