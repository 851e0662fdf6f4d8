import java.io.FileReader;
import java.io.Reader;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.processor.StateRestoreListener;
import org.apache.kafka.streams.state.KeyValueStore;

/**
 * Counts words. An input's key is its id and its value a word. Each input gives one output, whose
 * key is the word and whose value is "COUNT ID". Any error that Streams does not handle ends it.
 */
public final class Count {
    /** Short segments let the changelog be compacted within seconds. */
    private static final Map<String, String> CHANGELOG =
            Map.of("segment.ms", "1000", "min.cleanable.dirty.ratio", "0.01");

    public static void main(String[] args) throws Exception {
        Properties properties = new Properties();
        try (Reader file = new FileReader(args[0])) {
            properties.load(file);
        }
        String name = properties.getProperty("application.id");

        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(name + "-input", Consumed.with(Serdes.String(), Serdes.String()))
                .map((id, word) -> KeyValue.pair(word, id))
                .groupByKey(Grouped.with("words", Serdes.String(), Serdes.String()))
                .aggregate(
                        () -> "0",
                        (word, id, last) -> (Long.parseLong(last.split(" ")[0]) + 1) + " " + id,
                        Materialized.<String, String, KeyValueStore<Bytes, byte[]>>as("counts")
                                .withValueSerde(Serdes.String())
                                .withLoggingEnabled(CHANGELOG))
                .toStream()
                .to(name + "-output");

        KafkaStreams streams = new KafkaStreams(builder.build(), properties);
        streams.setGlobalStateRestoreListener(new RestoreReporter());
        streams.setStateListener((state, before) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static final class RestoreReporter implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition partition, String store, long from, long to) {}

        @Override
        public void onBatchRestored(TopicPartition partition, String store, long end, long records) {}

        @Override
        public void onRestoreEnd(TopicPartition partition, String store, long records) {
            System.out.println("restored " + records + " records of " + partition);
        }
    }
}
