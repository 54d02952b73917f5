import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import io.debezium.engine.spi.OffsetCommitPolicy;
import java.io.FileReader;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs Debezium's embedded engine once for each properties file after the first argument, which names the brokers. */
public class Connectors {
  public static void main(String[] args) throws Exception {
    var text = new StringSerializer();
    var producer = new KafkaProducer<>(Map.<String, Object>of("bootstrap.servers", args[0]), text, text);
    for (int index = 1; index < args.length; index++) {
      var properties = new Properties();
      properties.load(new FileReader(args[index]));
      // Later changes are never acknowledged, so a restart sends them again, as after a crash.
      var toAcknowledge = new AtomicInteger(Integer.parseInt(properties.getProperty("test.acknowledged")));
      var engine = DebeziumEngine.create(Json.class, Json.class, Json.class)
          .using(properties).using(OffsetCommitPolicy.always())
          .notifying((events, committer) -> {
            for (var event : events) {
              var record = new ProducerRecord<>(properties.getProperty("test.topic"), event.key(), event.value());
              for (var header : event.headers()) {
                record.headers().add(header.getKey(), String.valueOf(header.getValue()).getBytes());
              }
              producer.send(record);
              producer.flush();
              if (toAcknowledge.getAndDecrement() > 0) committer.markProcessed(event);
            }
            committer.markBatchFinished();
          })
          .build();
      new Thread(engine).start();
    }
    System.out.println("engines started");
  }
}
