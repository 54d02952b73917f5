export type { Cluster } from './cluster.ts';
export { Cursor, weightOf } from './cursor.ts';
export { Retries } from './faults.ts';
export { Fetcher } from './fetcher.ts';
export { Kafka, type NewTopic, type TopicDescription } from './kafka.ts';
export { Membership } from './membership.ts';
export { Outbox, RecordTooLarge } from './outbox.ts';
export { nameOf, type Partition, type Position } from './partitions.ts';
export { kafkaSettings, type KafkaSettings } from './settings.ts';
