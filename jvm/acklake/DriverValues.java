package acklake;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;

/** Values that Python sets on the driver, and executors ask for. Unlike settings, they change and are not shown. */
public class DriverValues implements SparkPlugin {
    private static final long ASK_EVERY_NS = TimeUnit.SECONDS.toNanos(10);
    private static final Map<String, String> own = new ConcurrentHashMap<>();
    private static final Map<String, String> answers = new ConcurrentHashMap<>();
    private static volatile PluginContext driver;
    private static long askedAt = System.nanoTime();

    public static void set(String name, String value) {
        own.put(name, value);
    }

    static String get(String name) {
        String value = own.containsKey(name) || driver == null ? own.get(name) : answer(name);
        if (value == null) {
            throw new IllegalStateException("acklake's driver has given no " + name);
        }
        return value;
    }

    private static synchronized String answer(String name) {
        if (System.nanoTime() - askedAt > ASK_EVERY_NS) {
            answers.clear();
            askedAt = System.nanoTime();
        }
        return answers.computeIfAbsent(name, DriverValues::ask);
    }

    private static String ask(String name) {
        try {
            return (String) driver.ask(name);
        } catch (Exception error) {
            throw new IllegalStateException("Cannot ask acklake's driver for the " + name, error);
        }
    }

    @Override
    public DriverPlugin driverPlugin() {
        return new DriverPlugin() {
            @Override
            public Object receive(Object name) {
                return own.get(name);
            }
        };
    }

    @Override
    public ExecutorPlugin executorPlugin() {
        return new ExecutorPlugin() {
            @Override
            public void init(PluginContext context, Map<String, String> extraConf) {
                driver = context;
            }
        };
    }
}
