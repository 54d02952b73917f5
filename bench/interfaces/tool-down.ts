import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setup } from 'intentgate';
import { connect } from '../../app/connect.ts';
import { signRecord, type Signer } from '../../producers/records.ts';
import { buildTurn } from '../../producers/turns.ts';
import type { Accepted } from '../../src/core/decide/outcome.ts';
import type { OutgoingMessage } from '../../src/core/message.ts';
import { figure } from '../harness/figures.ts';
import { end } from '../harness/processes.ts';
import { cli, startWorker, subject, until, type Env, type Part, type Table } from './setting.ts';
import { fourTools, TOOLS } from './subjects/four-tools.ts';

const [FAILING = '', ...OTHERS] = TOOLS;
const LATENCY_MS = 1000;
const ROUNDS = 1024;
/** The tool that fails has the most intents, so that its backlog alone is more than an executor keeps in memory. */
const ROUND = [...Array<string>(10).fill(FAILING), ...OTHERS];

const answer = (response: ServerResponse) => void setTimeout(() => response.end(), LATENCY_MS);
const STATES: Record<string, (response: ServerResponse) => void> = {
  works: answer,
  hangs: () => {},
  'answers 500': (response) => void response.writeHead(500).end(),
  'answers 503': (response) => void response.writeHead(503).end(),
};

/** An executor works through a backlog for four tools, and the rate of three is measured while the fourth fails. */
export const toolDown: Part = async ({ env }) => {
  const table: Table = [['ONE OF FOUR TOOLS', 'THE OTHERS, WRITES/S', 'SHARE', 'ITS OWN CALLS']];
  let usual: number | undefined;
  for (const [state, behave] of Object.entries(STATES)) {
    const { rate, calls } = await measure(`tool-${state.replace(' ', '-')}`, behave, env);
    table.push([state, figure(rate), `${figure((100 * rate) / (usual ??= rate), 1)}%`, figure(calls)]);
  }
  return table;
};

async function measure(name: string, behave: (response: ServerResponse) => void, env: Env) {
  let [firstAt, lastAt, writes, calls] = [Infinity, 0, 0, 0];
  const target = createServer((request, response) => {
    request.resume();
    firstAt = Math.min(firstAt, performance.now());
    if (request.url === `/${FAILING}`) {
      calls++;
      return behave(response);
    }
    response.once('finish', () => ([writes, lastAt] = [writes + 1, performance.now()]));
    answer(response);
  });
  await once(target.listen(0, '127.0.0.1'), 'listening');
  const pipeline = fourTools(name);
  await setup(pipeline, { env });
  const runtime = await connect(pipeline, 'decider', { env });
  const [warmUp, ...backlog] = signIntents(runtime, [
    OTHERS[0] as string,
    ...Array.from({ length: ROUNDS }, () => ROUND).flat(),
  ]);
  const TARGET_URL = `http://127.0.0.1:${(target.address() as AddressInfo).port}`;
  const executor = startWorker(cli('execute', subject('four-tools')), { ...env, PIPELINE_NAME: name, TARGET_URL });
  await runtime.publisher.send([warmUp as OutgoingMessage]);
  await until('the executor', () => writes > 0);
  [firstAt, writes] = [Infinity, 0];
  await runtime.publisher.send(backlog);
  await until('the writes', () => writes >= ROUNDS * OTHERS.length);
  await Promise.all([end(executor), runtime.close()]);
  target.close().closeAllConnections();
  return { rate: (1000 * writes) / (lastAt - firstAt), calls };
}

/** Stands in for the decider. Each intent has a key of its own. */
function signIntents(runtime: Signer, tools: string[]): OutgoingMessage[] {
  const { keys, pipeline } = runtime;
  const times = { time: new Date().toISOString(), expiresAt: new Date(Date.now() + 3_600_000).toISOString() };
  return tools.flatMap((tool, order) => {
    const itemId = String(order);
    const origin = { topic: `${pipeline.name}.items`, partition: 0, offset: itemId };
    const turn = { turn: 0, awaited: false, calls: [{ tool, effect: 'write', input: { order } }] } as Accepted;
    const stamp = { ...times, itemId, principal: { id: 'shop', scopes: [] }, origin };
    const step = { itemRef: keys.hash('item', itemId), fingerprint: itemId, step: 0, turn, stamp };
    const key = Buffer.from(itemId);
    return buildTurn(keys, step, []).intents.map(
      (record) => signRecord(runtime, { kind: 'intent', record }, { key }).message,
    );
  });
}
