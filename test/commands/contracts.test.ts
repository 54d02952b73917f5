import { execFile, spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { Ajv } from 'ajv';
import { Kafka as CloudEventsBinding } from 'cloudevents';
import { beforeAll, describe, expect, test } from 'vitest';
import { asyncApiDocument } from '../../app/contracts.ts';
import { reply } from '../../app/testing.ts';
import { signNotice } from '../../producers/verdicts.ts';
import { command, startRig } from '../support/rig.ts';
import { refund, ticket } from '../support/support-pipeline.ts';

const contract = (name) => JSON.parse(readFileSync(`contracts/${name}`, 'utf8'));

test('every kind of record fits its JSON Schema and the AsyncAPI document, and the CloudEvents SDK reads it', async () => {
  const script = ({ item }) => (item?.ticket_id === 'T2' ? reply.refusal() : reply.decision(refund(20_000)));
  const rig = await startRig({ script });
  await Promise.all([rig.run(), rig.execute({ refund_order: { run: () => ({ refund_id: 'R1' }) } })]);
  await rig.send(ticket(1), ticket(2));
  await rig.verdict((await rig.waitFor('approvals'))[0], 'approve');
  await Promise.all([rig.waitFor('results', 2), rig.waitFor('deadLetters'), rig.waitFor('decisions')]);
  const oncall = await rig.oncall();
  await oncall.publisher.send([
    signNotice(oncall, { action: 'pause', stage: 'decider', actor: 'on-call', reason: 'a test' }),
  ]);

  await rig.waitFor('digests');
  const document = asyncApiDocument(rig.pipeline);
  const ajv = new Ajv({ strict: false }).addSchema(document, 'api');
  const seen = new Set();
  for (const use of Object.keys(rig.pipeline.topics)) {
    for (const { key, value, headers: pairs } of await rig.messages(use)) {
      const [record, headers] = [
        JSON.parse(value),
        Object.fromEntries(pairs.map(([name, bytes]) => [name, String(bytes)])),
      ];
      const event = CloudEventsBinding.toEvent({ key, value: value.toString(), headers, body: undefined });
      expect(event.validate()).toBe(true);
      expect(event).toMatchObject({
        id: record.id,
        time: record.time,
        source: `/intentgate/${rig.name}`,
        data: record,
      });

      const kind = event.type.split('.')[1];
      seen.add(kind);
      expect(ajv.validate(contract(`${kind}.schema.json`), record), ajv.errorsText()).toBe(true);
      expect(ajv.validate('api#/components/schemas/headers', headers), ajv.errorsText()).toBe(true);
      const fitting = Object.keys(document.channels[use].messages).filter((name) =>
        ajv.validate(`api#/components/messages/${name}/payload`, record),
      );
      expect(fitting).toHaveLength(1);
    }
  }
  expect(seen).toEqual(new Set(['intent', 'result', 'decision', 'hold', 'verdict', 'notice', 'digest']));
});

const hasPip = spawnSync('python3', ['-m', 'pip', '--version']).status === 0;

describe.skipIf(!hasPip && !process.env.CI)('the Python example (needs python3 with pip)', () => {
  const packages = `${process.cwd()}/node_modules/.cache/python`;
  const python = (args, env = {}) =>
    promisify(execFile)('python3', ['-B', ...args], {
      cwd: 'examples/python',
      env: { ...process.env, PYTHONPATH: packages, ...env },
    });

  beforeAll(() =>
    python(['-c', 'import confluent_kafka, cryptography']).catch(() =>
      python(['-m', 'pip', 'install', '--quiet', '--upgrade', '--target', packages, '-r', 'requirements.txt']),
    ),
  );

  test('publishes an item and verifies its intent, passing over a forged one', async () => {
    const rig = await startRig({ script: () => reply.decision(refund(700)) });
    await rig.sendRecords(
      [{ value: { itemId: 'T1', input: { cents: 1 } }, headers: { 'intentgate-signature': 'a.b' } }],
      rig.topics.intents,
    );
    await rig.run();
    const INTENTGATE_KEYS = (await command(['keygen', '--role', 'subscriber'], { env: rig.env })).stdout
      .trim()
      .split('=')[1];
    expect(INTENTGATE_KEYS).toMatch(/^(verify-[^,]+,?){3}$/);
    const { stdout, stderr } = await python(['publish_and_verify.py', rig.name, JSON.stringify(ticket(1))], {
      INTENTGATE_KEYS,
    });
    expect(JSON.parse(stdout)).toMatchObject({ itemId: 'T1', tool: 'refund_order', input: { cents: 700 } });
    expect(stderr).toContain('Ignored a forged record at offset 0.');
  });

  test('agrees with the signature vectors', async () => {
    const program = `
import base64, json, sys
from publish_and_verify import is_genuine, public_keys
file = json.loads(sys.argv[1])
decode = lambda text: None if text is None else base64.b64decode(text)
keys = public_keys(file["keys"], "decider")
print(json.dumps([is_genuine(keys, v["topic"], decode(v["keyBase64"]), decode(v["valueBase64"]), v["signature"]) for v in file["vectors"]]))`;
    const file = contract('signature-vectors.json');
    const { stdout } = await python(['-c', program, JSON.stringify(file)]);
    expect(JSON.parse(stdout)).toEqual(file.vectors.map(({ valid }) => valid));
  });
});
