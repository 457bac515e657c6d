package acklake;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.util.ArrayList;
import java.util.List;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509TrustManager;
import org.apache.hadoop.fs.s3a.DefaultS3ClientFactory;
import org.apache.hadoop.security.ssl.DelegatingSSLSocketFactory;
import software.amazon.awssdk.services.s3.S3Client;

/** S3A has no setting for a CA, and its clients read the JVM's trust store. So the driver's CAs are added to that. */
public class PrivateCaClientFactory extends DefaultS3ClientFactory {
    private static String trusted = "";

    @Override
    public S3Client createS3Client(URI uri, S3ClientCreationParameters parameters) throws IOException {
        try {
            trust(DriverValues.get("CA for " + uri.getAuthority()));
        } catch (GeneralSecurityException error) {
            throw new IOException("Cannot use the CA bundle", error);
        }
        return super.createS3Client(uri, parameters);
    }

    private static synchronized void trust(String pem) throws GeneralSecurityException, IOException {
        if (pem.equals(trusted)) {
            return;
        }
        List<Certificate> certificates = new ArrayList<>(trustedSoFar());
        ByteArrayInputStream bundle = new ByteArrayInputStream(pem.getBytes(StandardCharsets.US_ASCII));
        certificates.addAll(CertificateFactory.getInstance("X.509").generateCertificates(bundle));
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        for (Certificate certificate : certificates) {
            store.setCertificateEntry("ca-" + store.size(), certificate);
        }
        Path file = Files.createTempFile("acklake-", ".jks");
        file.toFile().deleteOnExit();
        try (OutputStream out = Files.newOutputStream(file)) {
            store.store(out, new char[0]);
        }
        System.setProperty("javax.net.ssl.trustStore", file.toString());
        System.setProperty("javax.net.ssl.trustStoreType", "JKS");
        System.clearProperty("javax.net.ssl.trustStorePassword");
        // These two keep the store that an earlier client read.
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, null, null);
        SSLContext.setDefault(context);
        DelegatingSSLSocketFactory.resetDefaultFactory();
        trusted = pem;
    }

    private static List<Certificate> trustedSoFar() throws GeneralSecurityException {
        TrustManagerFactory factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        factory.init((KeyStore) null);
        return List.of(((X509TrustManager) factory.getTrustManagers()[0]).getAcceptedIssuers());
    }
}
