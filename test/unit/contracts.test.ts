import { Parser } from '@asyncapi/parser';
import { Type } from '@sinclair/typebox';
import { expect, test } from 'vitest';
import { asyncApiDocument, recordJsonSchema } from '../../app/contracts.ts';
import { definePipeline } from '../../app/index.ts';
import { RECORD_SCHEMAS } from '../../schemas/index.ts';
import { createPublicKey } from 'node:crypto';
import { formatKeys, privateKeyOf } from '../../src/adapters/keys/format.ts';
import { Keyring } from '../../src/adapters/keys/index.ts';
import { converseMode, refundTool, support } from '../support/support-pipeline.ts';

// The files in contracts/ are these tests' snapshots. `npm run contracts` writes them again.
const expectFile = (name, value) =>
  expect(`${JSON.stringify(value, null, 2)}\n`).toMatchFileSnapshot(`../../contracts/${name}`);

test.for(Object.keys(RECORD_SCHEMAS))('the JSON Schema of a %s has not drifted', async (kind) => {
  await expectFile(`${kind}.schema.json`, recordJsonSchema(kind));
});

test('the sample AsyncAPI document has not drifted', async () => {
  await expectFile('support.asyncapi.json', asyncApiDocument(definePipeline(support('support'))));
});

const address = { type: 'object', properties: { city: { type: 'string' } } };
const withReferences = { type: 'object', properties: { to: { $ref: '#/$defs/address' } }, $defs: { address } };
const thread = Type.Recursive((This) => Type.Object({ id: Type.BigInt(), replies: Type.Array(This) }));

test.for([
  ['decide', {}],
  ['converse', converseMode],
  ['no tools', { tools: undefined, act: undefined }],
  ['references', { item: thread, tools: () => [{ ...refundTool, name: 'send it/now', input: withReferences }] }],
  ['decode', { sources: [{ topic: 'avro', principal: { id: 'a', scopes: [] }, decode: () => undefined }] }],
])('the official parser accepts the AsyncAPI document: %s', async ([, changes]) => {
  const generated = asyncApiDocument(definePipeline(Object.assign(support('p'), changes)));
  const { document, diagnostics } = await new Parser().parse(JSON.stringify(generated));
  expect(diagnostics.filter(({ severity }) => severity === 0)).toEqual([]);
  expect(document.channels().all()).toHaveLength(8);
});

test('the signature vectors have not drifted', async () => {
  const seed = Buffer.from(Array.from({ length: 32 }, (_, index) => index));
  const material = Buffer.from(createPublicKey(privateKeyOf(seed)).export({ format: 'jwk' }).x, 'base64url');
  const verifier = { use: 'verify-decider', id: '00000001', material };
  const keys = new Keyring([
    verifier,
    { ...verifier, use: 'sign-decider', material: seed },
    { ...verifier, use: 'id' },
  ]);
  const record = {
    topic: 'support.intents',
    key: Buffer.from('O1'),
    value: Buffer.from('{"note":"€9007199254740993"}'),
  };
  const keyless = { ...record, key: null };
  const vector = (name, valid, signed, shown = signed) => ({
    name,
    topic: shown.topic,
    keyBase64: shown.key && shown.key.toString('base64'),
    valueBase64: shown.value.toString('base64'),
    signature: keys.sign('decider', signed),
    valid,
  });
  await expectFile('signature-vectors.json', {
    about: 'Test keys only: the Ed25519 seed is the bytes 0 to 31.',
    keys: formatKeys([verifier]),
    vectors: [
      vector('a text key', true, record),
      vector('no key', true, keyless),
      vector('an empty key', true, { ...record, key: Buffer.alloc(0) }),
      vector('a binary key', true, { ...record, key: Buffer.from([0, 10, 255]) }),
      vector('another topic', false, record, { ...record, topic: 'other.intents' }),
      vector('another value', false, record, { ...record, value: Buffer.from('{}') }),
      vector('no key passed off as an empty one', false, keyless, { ...record, key: Buffer.alloc(0) }),
    ],
  });
});
