// Confluent Parallel Consumer in key order, making the same HTTP call and publishing the same call.
// It leaves out all that the hand-written loop does, and also the SDK, schema checks and deduplication.
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.URL;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

public class Peer {
  static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] arguments) throws Exception {
    JsonNode job = JSON.readTree(System.getenv("PEER"));
    String brokers = System.getenv("KAFKA_BROKERS"), from = job.get("from").asText(), to = job.get("to").asText();
    URL url = URI.create(System.getenv("ANTHROPIC_BASE_URL") + "/v1/messages").toURL();
    int inFlight = job.get("inFlight").asInt();
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "error");
    // Keep a connection alive for each thread. Java's default is five for the whole process.
    System.setProperty("http.maxConnections", String.valueOf(inFlight));

    var consumer = new KafkaConsumer<>(
        Map.<String, Object>of("bootstrap.servers", brokers, "group.id", from, "enable.auto.commit", false,
            "auto.offset.reset", "earliest", "max.poll.records", 20_000),
        new StringDeserializer(), new StringDeserializer());
    var producer = new KafkaProducer<>(
        Map.<String, Object>of("bootstrap.servers", brokers, "acks", "all", "linger.ms", 0),
        new StringSerializer(), new StringSerializer());
    var processor = ParallelStreamProcessor.createEosStreamProcessor(ParallelConsumerOptions.<String, String>builder()
        .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
        .commitMode(ParallelConsumerOptions.CommitMode.PERIODIC_CONSUMER_ASYNCHRONOUS)
        .maxConcurrency(inFlight)
        // The buffer fits a whole workload, so that one busy key cannot fill it and block the other keys.
        .messageBufferSize(25_000)
        .consumer(consumer)
        .producer(producer)
        .build());
    processor.subscribe(List.of(from));
    processor.pollAndProduce(context -> {
      try {
        return new ProducerRecord<>(to, context.key(), decide(url, job.get("request"), context.value()));
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    });
    Thread.currentThread().join();
  }

  static String decide(URL url, JsonNode prefix, String item) throws IOException {
    ObjectNode request = JSON.createObjectNode().setAll((ObjectNode) prefix);
    request.putArray("messages").addObject().put("role", "user").put("content", "<item>\n" + item + "\n</item>");
    var connection = url.openConnection();
    connection.setDoOutput(true);
    connection.setRequestProperty("content-type", "application/json");
    connection.setRequestProperty("anthropic-version", "2023-06-01");
    connection.setRequestProperty("x-api-key", System.getenv("ANTHROPIC_API_KEY"));
    try (var body = connection.getOutputStream()) {
      body.write(JSON.writeValueAsBytes(request));
    }
    JsonNode answer;
    try (var body = connection.getInputStream()) {
      answer = JSON.readTree(body.readAllBytes());
    }
    JsonNode ticket = JSON.readTree(item), decision = JSON.readTree(answer.get("content").findValue("text").asText());
    ObjectNode intent = JSON.createObjectNode().put("itemId", ticket.get("ticket_id").asText()).put("tool", "refund_order");
    intent.putObject("input").put("order_id", ticket.get("order_id").asText()).set("cents", decision.get("cents"));
    return intent.toString();
  }
}
