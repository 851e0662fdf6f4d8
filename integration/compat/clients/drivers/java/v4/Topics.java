import java.util.List;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.TopicDescription;

/** The one call that the 2.x and 4.x clients spell differently. */
final class Topics {
    static Future<TopicDescription> describe(Admin admin, String topic) {
        return admin.describeTopics(List.of(topic)).topicNameValues().get(topic);
    }
}
