export { Publisher, RecordTooLarge } from '../src/adapters/kafka/index.ts';
