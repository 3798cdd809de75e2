import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Rejects a topic that sets a configuration key which its own name contains. */
public class RestrictedTopics implements CreateTopicPolicy {
    @Override
    public void validate(RequestMetadata request) {
        for (var key : request.configs().keySet()) {
            if (request.topic().contains(key)) {
                throw new PolicyViolationException(key + " may not be set");
            }
        }
    }

    @Override
    public void configure(Map<String, ?> configs) {}

    @Override
    public void close() {}
}
