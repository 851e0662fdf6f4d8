import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Properties;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Drives the Java client's share consumer. See ../README.md. */
public final class ShareDriver {
    private final String bootstrap;
    private final Map<Long, ConsumerRecord<String, String>> polled = new HashMap<>();
    private KafkaShareConsumer<String, String> consumer;

    private ShareDriver(String bootstrap) {
        this.bootstrap = bootstrap;
    }

    public static void main(String[] args) throws IOException {
        var driver = new ShareDriver(args[0]);
        var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line; (line = commands.readLine()) != null; ) {
            var words = List.of(line.split(" "));
            try {
                driver.run(words.get(0), words.subList(1, words.size())).forEach(System.out::println);
                System.out.println("ok");
            } catch (RuntimeException e) {
                e.printStackTrace();
                System.out.println(("error " + e + ": " + e.getCause()).replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    private List<String> run(String command, List<String> args) {
        switch (command) {
            case "subscribe" -> subscribe(args.get(0), args.get(1), args.subList(2, args.size()));
            case "acknowledge" -> args.forEach(this::acknowledge);
            case "leave" -> consumer.close();
            case "poll" -> {
                return poll();
            }
            case "commit" -> {
                return consumer.commitSync().values().stream()
                    .map(failure -> failure.map(Errors::forException).orElse(Errors.NONE))
                    .map(error -> String.valueOf(error.code())).toList();
            }
            default -> throw new IllegalArgumentException("no such command: " + command);
        }
        return List.of();
    }

    private void subscribe(String group, String topic, List<String> pairs) {
        var settings = new Properties();
        settings.put("bootstrap.servers", bootstrap);
        settings.put("group.id", group);
        pairs.stream().map(pair -> pair.split("=")).forEach(parts -> settings.put(parts[0], parts[1]));
        consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
    }

    private void acknowledge(String pair) {
        var parts = pair.split("=");
        consumer.acknowledge(polled.get(Long.valueOf(parts[0])), AcknowledgeType.valueOf(parts[1].toUpperCase(Locale.ROOT)));
    }

    private List<String> poll() {
        var lines = new ArrayList<String>();
        polled.clear();
        for (var r : consumer.poll(Duration.ofMillis(100))) {
            polled.put(r.offset(), r);
            var echo = r.headers().lastHeader("echo");
            lines.add(r.partition() + " " + r.offset() + " " + r.timestamp() + " " + r.key() + " "
                + Objects.toString(r.value(), "-") + " " + (echo == null ? "-" : new String(echo.value(), UTF_8))
                + " " + r.deliveryCount().orElseThrow());
        }
        return lines;
    }
}
