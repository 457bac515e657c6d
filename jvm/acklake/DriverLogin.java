package acklake;

import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.auth.credentials.AwsCredentials;
import software.amazon.awssdk.auth.credentials.AwsCredentialsProvider;
import software.amazon.awssdk.auth.credentials.AwsSessionCredentials;

/** Signs each request with the keys that boto3 has at that time on the driver. */
public class DriverLogin implements AwsCredentialsProvider {
    private final String bucket;

    public DriverLogin(URI uri, Configuration conf) {
        bucket = uri.getAuthority();
    }

    @Override
    public AwsCredentials resolveCredentials() {
        String[] login = DriverValues.get("login for " + bucket).split("\n", 3);
        return login[2].isEmpty()
            ? AwsBasicCredentials.create(login[0], login[1])
            : AwsSessionCredentials.create(login[0], login[1], login[2]);
    }
}
