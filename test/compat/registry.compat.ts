import { createRequire } from 'node:module';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import protobuf from 'protobufjs';
import descriptors from 'protobufjs/ext/descriptor.js';
import { expect, onTestFinished, test } from 'vitest';
import { definePipeline, schemaRegistry, Type } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { cached } from '../../testing/stack/cache.ts';
import { startRegistry } from '../support/registry.ts';
import { startRig, until } from '../support/rig.ts';
import { refund, support, ticket } from '../support/support-pipeline.ts';

const VERSION = '1.10.1';
const OUTAGE_MS = 30_000;
const BIG = 2n ** 63n - 1n;

const FIELDS = ['ticket_id', 'order_id', 'text'];
const AVRO = {
  type: 'record',
  name: 'Ticket',
  fields: [...FIELDS.map((name) => ({ name, type: 'string' })), { name: 'account', type: ['null', 'long'] }],
};
const PROTO = `syntax = "proto3"; package shop; message Other {}
  message Ticket { string ticket_id = 1; string order_id = 2; string text = 3; int64 account = 4; }`;

/** Confluent's client brings the SDKs of three clouds, so it is installed in the cache and not in the project. */
async function loadConfluent() {
  const entry = await cached(`confluent-schemaregistry-${VERSION}`, (workspace) => {
    const args = ['install', '--ignore-scripts', '--no-audit', '--prefix', workspace.dir];
    return workspace.run({ label: 'npm', program: 'npm', args: [...args, `@confluentinc/schemaregistry@${VERSION}`] });
  });
  return createRequire(join(entry, 'package.json'));
}

/** A function for each format, which writes a ticket to the subject of a schema that it has just registered. */
function serializers(load, registry, topic, inHeader) {
  const confluent = load('@confluentinc/schemaregistry');
  const buf = load('@bufbuild/protobuf');
  const { root } = protobuf.parse(PROTO, { keepCase: true });
  const set = descriptors.FileDescriptorSet.encode(root.resolveAll().toDescriptor('proto3')).finish();
  const types = buf.createFileRegistry(buf.fromBinary(load('@bufbuild/protobuf/wkt').FileDescriptorSetSchema, set));
  const toProto = ({ ticket_id, order_id, text }) =>
    buf.create(types.getMessage('shop.Ticket'), { ticketId: ticket_id, orderId: order_id, text, account: BIG });
  const client = new confluent.SchemaRegistryClient({ baseURLs: [registry.url] });
  const config = {
    subjectNameStrategyType: 'TOPIC',
    ...(inHeader && { schemaIdSerializer: confluent.HeaderSchemaIdSerializer }),
  };

  const formats = [
    ['AVRO', AVRO, confluent.AvroSerializer, { useLatestVersion: true }, (item) => ({ ...item, account: 7 })],
    [
      'JSON',
      { type: 'object' },
      confluent.JsonSerializer,
      { useLatestVersion: true },
      (item) => ({ ...item, account: 7 }),
    ],
    ['PROTOBUF', PROTO, confluent.ProtobufSerializer, { autoRegisterSchemas: true, registry: types }, toProto],
  ];
  return formats.map(([schemaType, schema, Serializer, own, prepare]) => {
    registry.register(`${topic}-${schemaType}-value`, schema, { schemaType });
    const serializer = new Serializer(client, confluent.SerdeType.VALUE, { ...config, ...own });
    return async (item) => {
      const headers = {};
      return { value: await serializer.serialize(`${topic}-${schemaType}`, prepare(item), headers), headers };
    };
  });
}

test(`records from Confluent's serializers ${VERSION} are decided through an outage of the registry`, async () => {
  const load = await loadConfluent();
  const registry = await startRegistry();
  onTestFinished(registry.close);
  const rig = await startRig({
    script: () => reply.decision(refund()),
    define: (name) =>
      definePipeline({
        ...support(name),
        item: Type.Object({ ...support(name).item.properties, account: Type.BigInt() }),
        sources: [{ ...support(name).sources[0], decode: schemaRegistry({ url: registry.url }) }],
      }),
  });
  let count = 0;
  async function write(writers) {
    const records = [];
    for (const each of writers) for (let n = 0; n < 50; n++) records.push(await each(ticket(count++)));
    return records;
  }
  const known = serializers(load, registry, 'known', false);
  const [before, during] = [await write(known), await write(known)];
  const unseen = await write(
    [false, true].flatMap((inHeader) => serializers(load, registry, `new${inHeader}`, inHeader)),
  );
  expect(unseen.at(-1).headers.__value_schema_id).toHaveLength(19);

  const decider = await rig.run();
  await rig.sendRecords(before);
  await rig.waitFor('decisions', 150);

  // The registry first refuses requests, and then does not answer them at all.
  const [began, asked] = [Date.now(), registry.requests.length];
  registry.fault = () => (Date.now() - began < OUTAGE_MS / 2 ? [503, {}] : new Promise(() => {}));
  await rig.sendRecords([...unseen, ...during]);
  await rig.waitFor('decisions', 300);
  await until(() => expect(JSON.stringify(decider.troubles())).toContain(`registry at ${registry.url} answered 503`));
  await sleep(began + OUTAGE_MS - Date.now());
  expect(JSON.stringify(decider.troubles())).toContain('no answer in time');
  expect(await rig.records('decisions')).toHaveLength(300);
  expect(registry.requests.length - asked).toBeLessThan((6 * OUTAGE_MS) / 1000);

  registry.fault = undefined;
  await rig.drained();
  const { decisions, deadLetters } = await rig.everything();
  expect([new Set(decisions.map(({ itemId }) => itemId)).size, deadLetters]).toEqual([600, []]);
  expect(rig.asked.filter(({ item }) => item.account === BIG)).toHaveLength(200);
  expect(decider.troubles()).toEqual({});
});
