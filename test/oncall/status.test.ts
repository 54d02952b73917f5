import { Redis } from 'ioredis';
import { describe, test } from 'vitest';
import { readHistory, readStatus } from '../../app/status.ts';
import { reply } from '../../app/testing.ts';
import { signNotice } from '../../producers/verdicts.ts';
import { Activity } from '../../src/state/activity.ts';
import { startProxy } from '../support/proxy.ts';
import { command, startCommand, startRig, until } from '../support/rig.ts';
import { callMode, refund, refundCall, ticket } from '../support/support-pipeline.ts';

const FILE = 'test/fixtures/support.ts';
const refunds = { refund_order: { run: () => ({ refund_id: 'R1' }) } };
const script = ({ item }) =>
  item?.text === 'refuse' ? reply.refusal() : reply.decision(refund(item?.text === 'large' ? 20_000 : 500));

async function start({ onTestFinished, expect }, options = {}) {
  const rig = await startRig({ script, onFinished: onTestFinished, ...options });
  const runtime = await rig.oncall();
  const shows = (expected) =>
    until(async () => {
      const status = await readStatus(runtime);
      expect(status).toMatchObject(expected);
      return status;
    });
  return { rig, runtime, shows };
}

const total = (points, pick) => points.reduce((sum, point) => sum + pick(point), 0);
const report = (id, rest = {}) => ({
  id,
  role: 'decider',
  state: 'running',
  group: 'g',
  tools: [],
  troubles: {},
  ...rest,
});

describe.concurrent('status', () => {
  test('follows a pipeline from before its first worker to after its last', async (context) => {
    const { expect } = context;
    const { rig, runtime, shows } = await start(context);
    await rig.send(ticket(1), ticket(2), ticket(3, { text: 'refuse' }), ticket(4, { text: 'large' }));
    await shows({
      stages: { decider: { state: 'stopped', lag: 4, perSecond: 0 }, executor: { state: 'stopped', lag: 0 } },
      holds: { deadLetters: { open: 0, oldestAgeMs: null } },
      spendToday: { dollars: 0 },
      workers: [],
    });

    const decider = await rig.run();
    const status = await shows({
      stages: {
        decider: { state: 'running', lag: 0, outcomes: { accepted: 2, dead_letter: 1, held: 1 } },
        executor: { state: 'stopped', lag: 2 },
      },
      holds: { deadLetters: { open: 1, oldestAgeMs: expect.any(Number) }, approvals: { open: 1 } },
      model: { answered: 4, meanMs: expect.any(Number) },
      workers: [{ role: 'decider', pid: process.pid, lag: 0 }],
      toolsWithoutExecutor: ['refund_order'],
    });
    expect(status.stages.decider.perSecond).toBeCloseTo(4 / 65, 1);
    const { decisions, deadLetters, approvals } = await rig.everything();
    const paid = total([...decisions, ...deadLetters, ...approvals], ({ cost }) => cost);
    expect(status.spendToday.dollars).toBeCloseTo(paid, 7);

    const executor = await rig.execute(refunds);
    await rig.drained(rig.pipeline.groups.executor, 'intents');
    await Promise.all([decider.stop(), executor.stop()]);
    // A worker's last report is part of stopping.
    expect(await readStatus(runtime)).toMatchObject({ stages: { executor: { outcomes: { ok: 2 } } }, workers: [] });

    for (const [minutes, stepMs, length] of [
      [5, 10_000, 30],
      [180, 60_000, 180],
      [1440, 600_000, 144],
    ]) {
      const history = await readHistory(runtime, { minutes });
      const { points } = history;
      expect([history.stepMs, points.length]).toEqual([stepMs, length]);
      expect(total(points, (point) => point.decider.outcomes.accepted + point.executor.outcomes.ok)).toBe(4);
      expect(total(points, (point) => point.spend.dollars)).toBeCloseTo(paid, 7);
      expect(points[0].decider.lag).toBeNull();
      expect(points.findLast((point) => point.decider.lag !== null).decider.lag).toBeLessThanOrEqual(4);
    }
    for (const minutes of [0, 1441, Number.NaN])
      await expect(readHistory(runtime, { minutes })).rejects.toThrow('1 to 1440');
  });

  test('the command says why work waits, and who paused it', async (context) => {
    const { expect } = context;
    const { rig, runtime, shows } = await start(context, { script: () => reply.noCredit() });
    const reason = 'bad \u001b[2Jdeploy\nexecutor: fine';
    await runtime.publisher.send([
      signNotice(runtime, { action: 'pause', stage: 'executor', actor: 'on-call', reason }),
    ]);
    await rig.send(ticket(1), 'unreadable');
    await Promise.all([rig.run(), rig.execute(refunds)]);
    const stages = {
      decider: { state: 'troubled', troubles: [expect.stringContaining('credit')] },
      executor: { state: 'paused', pause: { actor: 'on-call', reason }, troubles: [] },
    };
    await shows({ stages, holds: { deadLetters: { open: 1 } } });

    const [text, json] = await Promise.all([[], ['--json']].map((flags) => command(['status', FILE, ...flags], rig)));
    expect(JSON.parse(json.stdout)).toMatchObject({ pipeline: rig.name, stages });
    expect(text).toMatchObject({ code: 0, stderr: '' });
    expect(text.stdout).toMatch(/^decider +TROUBLED +1 +2 /m);
    expect(text.stdout).toMatch(/^decider: The model API refuses every request .*credit/m);
    expect(text.stdout).toMatch(/^executor: Paused by on-call at \S+: bad \\u001b\[2Jdeploy\\u000aexecutor: fine$/m);
    expect(text.stdout).toMatch(/^Dead letters +1 open, the oldest for \d+ s/m);
  });

  test('--watch rides out an outage, and ends at Ctrl-C', async (context) => {
    const { expect } = context;
    const proxy = await startProxy(process.env.REDIS_URL);
    context.onTestFinished(() => proxy.stop());
    const { rig } = await start(context);
    const watch = startCommand(['status', FILE, '--watch', '--json'], { env: { ...rig.env, REDIS_URL: proxy.url } });
    context.onTestFinished(() => void watch.child.kill('SIGKILL'));
    const lastLag = () => JSON.parse(watch.output.stdout.trim().split('\n').at(-1)).stages.decider.lag;
    await until(() => expect(lastLag()).toBe(0));
    await proxy.refuse();
    await until(() => expect(watch.output.stderr).toContain('intentgate: Redis is failing'));
    await Promise.all([proxy.heal(), rig.send(ticket(1))]);
    await until(() => expect(lastLag()).toBe(1));
    watch.child.kill('SIGINT');
    expect((await watch.finished).code).toBe(0);
  });

  test('counts the backlog of a deployment that is down, and not of one that is retired', async (context) => {
    const calls = ({ item }) => item && reply.calls(refundCall(item.order_id));
    const { rig, shows } = await start(context, { overrides: callMode, script: calls });
    const lookUps = { look_up_order: { run: () => ({ total_cents: 1 }) } };
    const [refunder] = await Promise.all([
      rig.execute(refunds, { group: `${rig.name}.old` }),
      rig.execute(lookUps),
      rig.run(),
    ]);
    await refunder.stop();
    await rig.send(ticket(1));
    await shows({ stages: { executor: { workers: 1, lag: 1 } }, toolsWithoutExecutor: ['refund_order'] });
    await rig.execute(refunds);
    const status = await shows({ stages: { executor: { workers: 2, lag: 0, outcomes: { ok: 1 } } } });
    context.expect(status.toolsWithoutExecutor).toEqual([]);
  });
});

describe.concurrent('reports', () => {
  test('count once however often they arrive, and add lag up by group', async (context) => {
    const { runtime } = await start(context);
    const activity = new Activity(runtime.store);
    const counts = { 'decider.accepted': 10, dollars: 0.25 };
    for (const number of [1, 1, 2, 1, 2]) await activity.report(report('a', { lag: 5 }), number, counts);
    await activity.report(report('b', { lag: 7 }), 1, counts);
    for (const lag of [3, 4])
      await activity.report(report(`e${lag}`, { role: 'executor', group: `e${lag}`, lag }), 1, {});
    const { points } = await readHistory(runtime, { minutes: 5 });
    context.expect(total(points, (point) => point.decider.outcomes.accepted)).toBe(30);
    context.expect(total(points, (point) => point.spend.dollars)).toBe(0.75);
    context
      .expect(points.findLast((point) => point.executor.lag))
      .toMatchObject({ decider: { lag: 12 }, executor: { lag: 4 } });
  });

  test('expire, overwrite old steps, and forget a worker that falls silent', async (context) => {
    const { expect } = context;
    const { rig, runtime, shows } = await start(context);
    const redis = new Redis(rig.env.REDIS_URL);
    context.onTestFinished(() => redis.disconnect());
    const prefix = `${runtime.store.prefix}activity:`;
    const yesterday = { index: Math.floor(Date.now() / 86_400_000) - 1, counts: { dollars: 99 }, lag: {} };
    await redis.hset(`${prefix}86400000`, 0, JSON.stringify(yesterday));
    await redis.hset(`${prefix}workers`, 'silent', `${Date.now() - 11_000} ${JSON.stringify(report('silent'))}`);
    expect(await readStatus(runtime)).toMatchObject({ spendToday: { dollars: 0 }, workers: [] });

    await new Activity(runtime.store).report(report('a', { tools: ['refund_order'] }), 1, { dollars: 1 });
    await shows({ spendToday: { dollars: 1 }, workers: [{ id: 'a' }] });
    expect(await redis.hlen(`${prefix}86400000`)).toBe(1);
    const lives = await Promise.all((await redis.keys(`${prefix}*`)).map((key) => redis.pttl(key)));
    expect(lives.map((ms) => ms > 0)).toEqual(Array(7).fill(true));
  });
});
