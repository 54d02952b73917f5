import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { parseGrants } from '../../app/console/access.ts';
import { startConsole } from '../../app/console/server.ts';
import { openDesk } from '../../app/desk.ts';
import { startRig, until } from './rig.ts';

const ROLES = {
  viewer: 'view',
  replayer: 'replay',
  approver: 'approve',
  revealer: 'reveal',
  oncall: 'replay+approve+reveal',
};

export const tokenOf = (name) => `${name}-token`.padEnd(32, '0');

export const TOKENS = Object.entries(ROLES)
  .map(([name, roles]) => `${name}:${roles}:${tokenOf(name)}`)
  .join(',');

/** Unlike fetch, it sends any header as given. A body that is a list is sent in chunks, with no length. */
export function ask(url, { method = 'POST', as = '', headers = {}, body = '{}' } = {}) {
  const authorization = as ? { authorization: `Bearer ${tokenOf(as)}` } : {};
  const options = {
    method,
    agent: false,
    headers: { connection: 'keep-alive', 'content-type': 'application/json', ...authorization, ...headers },
  };
  return new Promise((resolve, reject) => {
    const sending = request(url, options, (response) => {
      text(response).then(
        (answer) => resolve({ status: response.statusCode, headers: response.headers, text: answer }),
        reject,
      );
    }).on('error', reject);
    if (Array.isArray(body)) for (const chunk of body) sending.write(chunk);
    sending.end(method === 'POST' && !Array.isArray(body) ? body : undefined);
  });
}

/** A pipeline of its own, with a console that has a token for each role. */
export async function startConsoleRig({ onFinished = onTestFinished, ...options } = {}) {
  const rig = await startRig({ onFinished, ...options });
  const desk = await openDesk(rig.pipeline, { env: rig.env, log: rig.log });
  const served = await startConsole(desk, { grants: parseGrants(TOKENS), allowHosts: ['desk.example'] });
  onFinished(() => served.close().then(() => desk.close()));

  async function api(as, name, input = {}) {
    const answer = await ask(`${served.url}api/${name}`, { as, body: JSON.stringify(input) });
    return { ...answer, body: JSON.parse(answer.text) };
  }
  /** Waits until the console lists exactly so many holds, and gives the first page of them. */
  const listed = (queue, count) =>
    until(async () => {
      const { body } = await api('viewer', 'list', { queue });
      expect(body.total).toBe(count);
      return body.holds;
    });
  return { rig, desk, served, api, listed };
}
