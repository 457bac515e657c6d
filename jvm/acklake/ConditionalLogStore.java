package acklake;

import io.delta.storage.S3SingleDriverLogStore;
import java.io.ByteArrayOutputStream;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileAlreadyExistsException;
import java.util.Arrays;
import java.util.Iterator;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStreamBuilder;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Commits with If-None-Match. Delta's own store looks and then writes, and a writer can be paused between the two. */
public class ConditionalLogStore extends S3SingleDriverLogStore {
    public ConditionalLogStore(Configuration conf) {
        super(conf);
    }

    @Override
    public void write(Path path, Iterator<String> actions, Boolean overwrite, Configuration conf) throws IOException {
        if (overwrite) {
            super.write(path, actions, true, conf);
            return;
        }
        ByteArrayOutputStream lines = new ByteArrayOutputStream();
        actions.forEachRemaining(action -> lines.writeBytes((action + "\n").getBytes(StandardCharsets.UTF_8)));
        byte[] commit = lines.toByteArray();
        FileSystem files = path.getFileSystem(conf);
        if (files.exists(path)) { // all the guard there is on a server that ignores the condition
            throw new FileAlreadyExistsException(path.toString());
        }
        FSDataOutputStreamBuilder<?, ?> file = files.createFile(path);
        file.must("fs.option.create.conditional.overwrite", true);
        try {
            OutputStream out = file.build();
            out.write(commit);
            out.close(); // This is the PUT. In a finally block it could commit half of the actions.
        } catch (IOException failure) {
            // A retry fails its condition when the first try was stored and only the reply was lost.
            if (!Arrays.equals(stored(files, path, failure), commit)) {
                throw new FileAlreadyExistsException(path.toString()); // how Delta is told of a lost race
            }
        }
    }

    private static byte[] stored(FileSystem files, Path path, IOException failure) throws IOException {
        try (InputStream in = files.open(path)) {
            return in.readAllBytes();
        } catch (FileNotFoundException nothing) {
            throw failure;
        }
    }
}
