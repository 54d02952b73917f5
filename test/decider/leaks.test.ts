import { expect, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { openHold } from '../../producers/holds.ts';
import { deferred } from '../support/deferred.ts';
import { startRig, until } from '../support/rig.ts';
import { callMode, refund, refundCall, refundTool, ticket } from '../support/support-pipeline.ts';

const MARKER = 'Zq7PlantedMarker';

/** The marker as text and in hex, and in base64 at each of its three alignments. */
const DISGUISES = [
  MARKER,
  MARKER.toLowerCase(),
  Buffer.from(MARKER).toString('hex'),
  ...[0, 1, 2].map((shift) => Buffer.from(MARKER.slice(shift, shift + 12)).toString('base64url')),
];

const marked = (name, rest = {}) => ({
  key: `${MARKER}-${name}`,
  headers: { [MARKER]: MARKER, ce_source: MARKER, ce_id: MARKER, traceparent: MARKER, tracestate: `a=${MARKER}` },
  value: ticket(`${MARKER}-${name}`, { text: `${name} ${MARKER}`, [MARKER]: { [MARKER]: MARKER }, ...rest }),
});
const caseOf = ({ item }) => item?.text.split(' ')[0];

async function expectNoLeak(rig, ...alsoSeen) {
  const holds = [...(await rig.messages('deadLetters')), ...(await rig.messages('approvals'))];
  const asText = ({ key, value, headers }) => [key, value, ...headers.flat()].join(' ');
  const places = {
    holds: holds.map(asText).join(),
    log: rig.logLines.join(),
    redis: await rig.redisDump(),
    more: alsoSeen.join(),
  };
  for (const [place, text] of Object.entries(places)) {
    for (const disguise of DISGUISES) expect(text.includes(disguise), `${disguise} in ${place}`).toBe(false);
  }
  return places;
}

test('a marker in items and decisions reaches no hold, log line or Redis entry', async () => {
  const answers = {
    extra: reply.decision(refund(5, { reason: MARKER, [MARKER]: MARKER })),
    enum: reply.decision(refund(5, { action: MARKER })),
    malformed: reply.text(`{"${MARKER}": ${MARKER}`),
    truncated: reply.truncated(`{"reason": "${MARKER}`),
    stop: reply.message({ content: [{ type: 'text', text: MARKER }], stop_reason: MARKER }),
    rejected: reply.error(400, { message: `cannot read ${MARKER}` }),
    approval: reply.decision(refund(20_000, { reason: MARKER })),
    review: reply.decision(refund(0, { action: 'review', reason: MARKER })),
    unauthorized: reply.decision(refund(5_000_000, { reason: MARKER })),
  };
  const rule = ({ item }) => {
    if (item.text.startsWith('throws')) throw new Error(`no such customer:\n    at ${MARKER} (/${MARKER}.js:1:1)`);
    return !item.text.startsWith('rule') || `${MARKER} is not allowed`;
  };
  const release = deferred();
  const rig = await startRig({
    overrides: { rule },
    async script(request) {
      if (caseOf(request) === 'slow') await release.promise;
      return answers[caseOf(request)] ?? reply.decision(refund(5, { reason: MARKER }));
    },
  });
  await rig.run();
  await rig.sendRecords([
    ...[...Object.keys(answers), 'rule', 'throws', 'good', 'slow'].map((name) => marked(name)),
    // Its answer waits in the journal, behind the slow item of the same key.
    { ...marked('follower'), key: marked('slow').key },
    marked('good', { text: `reused ${MARKER}` }),
    marked('invalid', { order_id: { [MARKER]: MARKER } }),
    { ...marked('unreadable'), value: `{"${MARKER}": ${MARKER}}` },
  ]);
  await rig.waitFor('deadLetters', 12);
  const [approval] = await rig.waitFor('approvals', 2);

  const { redis, log } = await expectNoLeak(rig);
  expect(redis).toContain('0:answer0');
  expect(log).toContain('dead-lettered');
  release.resolve();
  await rig.drained();
  await expectNoLeak(rig);
  expect(JSON.stringify(await rig.records('intents'))).toContain(MARKER);
  const { original } = openHold((await rig.oncall()).keys, approval);
  expect(Buffer.from(original.key, 'base64').toString()).toContain(MARKER);
});

test('a marker in tool names, inputs, results and handlers’ errors reaches none either', async () => {
  const rig = await startRig({
    overrides: { ...callMode, tools: () => [refundTool] },
    script: (request) =>
      ({
        tool: reply.calls({ tool: MARKER, input: { [MARKER]: MARKER } }),
        input: reply.calls({ tool: 'refund_order', input: { order_id: MARKER, cents: 1, [MARKER]: MARKER } }),
      })[caseOf(request)] ?? reply.calls(refundCall(request.item?.order_id)),
  });
  await rig.run();
  await rig.execute({
    refund_order: {
      run({ input }) {
        if (input.order_id.endsWith('throws')) throw Object.assign(new Error(MARKER), { name: MARKER, code: MARKER });
        return input.order_id.endsWith('result') ? { [MARKER]: MARKER } : { refund_id: MARKER };
      },
    },
  });
  await rig.sendRecords(['tool', 'input', 'throws', 'result', 'good'].map((name) => marked(name)));
  await rig.waitFor('deadLetters', 4);
  await rig.waitFor('results', 1, ({ status }) => status === 'ok');
  await rig.drained(rig.pipeline.groups.executor, 'intents');
  await expectNoLeak(rig);
});

test('nor does the command print it, with every kind of logging turned up', async () => {
  const rig = await startRig({ script: () => reply.decision(refund(5, { [MARKER]: MARKER })) });
  const loud = { INTENTGATE_LOG: 'debug', ANTHROPIC_LOG: 'debug', KAFKAJS_LOG_LEVEL: 'debug' };
  const { output } = await rig.spawn(['run', 'test/fixtures/support.ts'], loud);
  await rig.sendRecords([marked('extra')]);
  await until(() => expect(output.stderr).toContain('dead-lettered'));
  await expectNoLeak(rig, output.stdout, output.stderr);
});

test('a hold shows the fields in show, and only the shape of the rest', async () => {
  const rig = await startRig({ overrides: { show: ['ticket_id'] }, script: () => reply.refusal() });
  await rig.run();
  await rig.send(ticket(7));
  const [{ preview }] = await rig.waitFor('deadLetters');
  expect(preview).toEqual({ ticket_id: 'T7', order_id: 'string(2)', text: 'string(18)' });
});
