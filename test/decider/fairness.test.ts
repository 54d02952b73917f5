import { describe, test } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { Slots } from '../../src/core/slots.ts';
import { ALL, ME, range, startDesk } from '../support/desk-rig.ts';
import { startRig, until } from '../support/rig.ts';
import { refund, support, ticket } from '../support/support-pipeline.ts';

/** A model that answers only as many requests as the test has allowed, so that no count depends on the machine's speed. */
function steppedModel() {
  const waiting = [];
  const answered = [];
  return {
    answered,
    waiting,
    script: ({ item }) =>
      new Promise((resolve) => waiting.push(() => (answered.push(item?.ticket_id), resolve(reply.decision(refund()))))),
    /** Answers the requests in flight, a round at a time, until the check passes. */
    answerUntil: (check) =>
      until(async () => {
        for (const answer of waiting.splice(0)) answer();
        await check();
      }),
  };
}

describe.concurrent('the model’s slots are shared', () => {
  test('so that a live item and an approval pass 3,000 replays', async (context) => {
    const { expect } = context;
    const script = () => reply.decision(refund(20_000));
    const { rig, desk, badDeploy, open } = await startDesk(context, { script, overrides: { concurrency: 4 } });
    const first = await rig.run();
    await rig.send(ticket('approved'));
    const [request] = await open(1, 'approvals');
    await first.stop();
    await rig.send(...range(3000).map((id) => ticket(id)));
    await badDeploy(3000, { id: () => undefined });
    await desk.replay(ME, { ...ALL, follow: false });

    const model = steppedModel();
    rig.simulator.script(model.script);
    await rig.run();
    await model.answerUntil(() => expect(model.answered.length).toBeGreaterThan(10));
    await rig.verdict(
      (await rig.records('approvals')).find(({ id }) => id === request.id),
      'approve',
    );
    // The approval needs no answer, so it must go through although the model gives none.
    await rig.waitFor('intents', 1, ({ itemId }) => itemId === 'Tapproved');
    await rig.send(ticket('live'));
    await model.answerUntil(() => expect(model.answered).toContain('Tlive'));
    expect(model.answered.indexOf('Tlive')).toBeLessThan(200);
  });

  test('equally between sources, however many partitions each has', async ({ expect, onTestFinished }) => {
    const model = steppedModel();
    const define = (name) => {
      const [source] = support(name).sources;
      return definePipeline({
        ...support(name),
        concurrency: 8,
        sources: [source, { ...source, topic: `${name}.few` }],
      });
    };
    const rig = await startRig({ script: model.script, define, partitions: 4, onFinished: onTestFinished });
    const few = rig.pipeline.definition.sources[1].topic;
    onTestFinished(() => rig.kafka.deleteTopics([few]));
    await rig.sendRecords(range(1000).map((id) => ({ key: `k${id}`, value: ticket(`many${id}`) })));
    await rig.run();
    await model.answerUntil(() => expect(model.answered.length).toBeGreaterThan(10));
    // They have one key, and so are on one partition.
    await rig.sendRecords(
      range(40).map((id) => ({ key: 'k', value: ticket(`few${id}`) })),
      few,
    );
    const places = () => model.answered.flatMap((id, place) => (id?.startsWith('Tfew') ? [place] : []));
    await model.answerUntil(() => expect(places()).toHaveLength(40));
    expect(places()[0]).toBeLessThan(200);
    expect(places()[39] - places()[0]).toBeLessThan(130);
  });

  test('by the tasks that are running, so that slow ones cannot take them all', async ({ expect }) => {
    const slots = new Slots(4);
    const { signal } = new AbortController();
    let slow = 0;
    slots.pause(true);
    for (const order of range(10)) void slots.run('item', order, signal, () => new Promise(() => slow++), 'slow');
    const quick = range(10).map((order) => slots.run('item', order, signal, async () => slow, 'quick'));
    slots.pause(false);
    expect(Math.max(...(await Promise.all(quick)))).toBe(2);
  });
});
