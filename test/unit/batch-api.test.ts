import { once } from 'node:events';
import { createServer } from 'node:http';
import Anthropic from '@anthropic-ai/sdk';
import { expect, onTestFinished, test } from 'vitest';
import { batchApi } from '../../src/adapters/claude/batch-client.ts';

const { signal } = new AbortController();

async function serve(handle) {
  const server = createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function resultsFrom(api) {
  const results = [];
  for await (const result of api.results('msgbatch_1', 'claude-sonnet-5', signal)) results.push(result);
  return results;
}

test.for(['a key', 'a client'])('results are not fetched through a redirect, with %s', async (way) => {
  const visits = [];
  const location = await serve((request, response) => (visits.push(request.headers), response.end()));
  const baseURL = await serve((_, response) => response.writeHead(307, { location }).end());
  const access = { baseURL, apiKey: 'secret' };
  const api = batchApi(way === 'a key' ? access : { client: new Anthropic(access) });
  await expect(resultsFrom(api)).rejects.toMatchObject({ status: 307 });
  expect(visits).toEqual([]);
});

test('a download that breaks is an error, and not a shorter list', async () => {
  const line = `${JSON.stringify({ custom_id: 'a', result: { type: 'expired' } })}\n`;
  const baseURL = await serve((_, response) => response.write(line, () => response.destroy()));
  await expect(resultsFrom(batchApi({ baseURL, apiKey: 'secret' }))).rejects.toThrow(/terminated|Connection/);
});

test('a create is sent once, whatever the client’s own retries', async () => {
  let creates = 0;
  const baseURL = await serve((_, response) => (creates++, response.writeHead(500).end()));
  const api = batchApi({ client: new Anthropic({ baseURL, apiKey: 'secret', maxRetries: 5 }) });
  await expect(api.create(['{}'], 10_000, signal)).rejects.toMatchObject({ status: 500 });
  expect(creates).toBe(1);
});
