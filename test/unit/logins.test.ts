import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { secret } from '../../src/adapters/env.ts';
import { kafkaSettings } from '../../src/adapters/kafka/settings.ts';
import { modelAccess } from '../../src/adapters/model-access.ts';
import { createConnection } from '../../src/adapters/redis/connection.ts';
import { CLIENT, startTokenServer } from '../support/token-server.ts';

const dir = mkdtempSync(join(tmpdir(), 'intentgate-secrets-'));
const file = (name, text) => (writeFileSync(join(dir, name), text), join(dir, name));
const loginOf = (env, options?) => kafkaSettings({ KAFKA_BROKERS: 'a:1', ...env }, options).sasl;
const pass = (ms) => vi.setSystemTime(Date.now() + ms);

afterAll(() => rmSync(dir, { recursive: true }));
afterEach(() => void vi.useRealTimers());

async function tokenServer(options?) {
  const server = await startTokenServer(options);
  onTestFinished(server.close);
  return server;
}

describe('secrets in files', () => {
  test('lose their last line break and nothing else, and the variable itself wins', () => {
    const A_FILE = file('a', ' pass word \r\n');
    expect([secret({ A_FILE }, 'A'), secret({ A_FILE, A: 'own' }, 'A')]).toEqual([' pass word ', 'own']);
    expect(() => secret({ A_FILE: file('empty', '\n') }, 'A')).toThrow('A_FILE names an empty file');
    expect(() => secret({ A_FILE: 'hunter2' }, 'A')).toThrow(
      /^A_FILE names a file that cannot be read \(ENOENT\)[^2]*$/,
    );
  });

  test('serve the API and Redis', () => {
    expect(modelAccess({ definition: {} }, { ANTHROPIC_API_KEY_FILE: file('key', 'sk-1\n') }).apiKey).toBe('sk-1');
    const { options } = createConnection({ REDIS_URL_FILE: file('url', 'redis://:pw@127.0.0.1:1\n') });
    expect(options).toMatchObject({ password: 'pw', port: 1 });
  });

  test("Kafka's password is read again after a rotation", () => {
    const env = {
      KAFKA_SASL_MECHANISM: 'PLAIN',
      KAFKA_SASL_USERNAME: 'u',
      KAFKA_SASL_PASSWORD_FILE: file('pw', 'old'),
    };
    const login = loginOf(env);
    file('pw', 'new');
    expect(login.password()).toBe('new');
  });
});

describe('client credentials', () => {
  test('one token serves every connection, is renewed early, and outlasts an outage until it expires', async () => {
    const server = await tokenServer({ seconds: 100 });
    const { tokens } = loginOf({ ...server.env, KAFKA_OAUTH_SCOPE: 'a b', KAFKA_OAUTH_AUDIENCE: 'kafka' });
    const all = await Promise.all(Array.from({ length: 20 }, () => tokens.get()));
    expect([...new Set(all)]).toEqual(server.issued);
    expect(server.requests.map(({ body }) => body)).toEqual(['grant_type=client_credentials&scope=a+b&audience=kafka']);

    pass(80_000);
    const second = await tokens.get();
    expect(server.issued).toEqual([all[0], second]);
    server.down = true;
    pass(80_000);
    expect(await tokens.get()).toBe(second);
    pass(30_000);
    await expect(tokens.get()).rejects.toThrow(`The token server at ${server.url} answered 503.`);
  });

  test('a wrong secret is named and not quoted, and is tried once a second until its file is mended', async () => {
    const server = await tokenServer();
    const env = { KAFKA_OAUTH_CLIENT_SECRET: '', KAFKA_OAUTH_CLIENT_SECRET_FILE: file('secret', 'wrong') };
    const { tokens } = loginOf({ ...server.env, ...env });
    vi.setSystemTime(Date.now());
    for (let tries = 0; tries < 3; tries++) {
      await expect(tokens.get()).rejects.toThrow(
        /401 \(invalid_client\)\. Check the URL, and the client id, secret and scope\.$/,
      );
    }
    expect(server.requests).toHaveLength(1);
    file('secret', CLIENT.secret);
    pass(1001);
    expect([await tokens.get()]).toEqual(server.issued);
  });

  test('a token that the broker refuses is replaced', async () => {
    const server = await tokenServer();
    const { tokens } = loginOf(server.env);
    tokens.refused(await tokens.get());
    pass(2000);
    await tokens.get();
    expect(server.issued).toHaveLength(2);
  });
});

test.each([
  [() => ({ token: 'hunter2' }), 'The kafkaToken function gave no token'],
  [() => 'hunter2\x01admin=true', 'The kafkaToken function gave no token'],
  [() => Promise.reject(new RangeError('hunter2')), 'The kafkaToken function failed with RangeError at'],
])('a kafkaToken that gives no token is reported without its words (%#)', async (kafkaToken, message) => {
  const { tokens } = loginOf({ KAFKA_SASL_MECHANISM: 'OAUTHBEARER' }, { kafkaToken });
  const error = await tokens.get().catch((thrown) => thrown);
  expect(error.message).toContain(message);
  expect(error.message).not.toContain('hunter2');
});

const oauth = {
  KAFKA_SASL_MECHANISM: 'OAUTHBEARER',
  KAFKA_OAUTH_TOKEN_URL: 'http://127.0.0.1:1/token',
  KAFKA_OAUTH_CLIENT_ID: 'id',
  KAFKA_OAUTH_CLIENT_SECRET: 'hunter2',
};

test.each([
  [{ KAFKA_SASL_MECHANISM: '' }, 'Set KAFKA_SASL_MECHANISM'],
  [{ KAFKA_SASL_TOKEN_FILE: 'token' }, 'needs a token from one place'],
  [{ KAFKA_OAUTH_CLIENT_SECRET: '' }, 'needs KAFKA_OAUTH_CLIENT_ID and KAFKA_OAUTH_CLIENT_SECRET'],
  [{ KAFKA_OAUTH_TOKEN_URL: 'http://id:hunter2@127.0.0.1:1' }, 'without a login'],
  [{ KAFKA_SASL_EXTENSIONS: 'auth=x' }, 'name=value pairs'],
  [{ KAFKA_SASL_EXTENSIONS: 'pool=a\x01auth=b' }, 'name=value pairs'],
  [{ KAFKA_CLIENT_ID: 'a\nb' }, 'KAFKA_CLIENT_ID must be'],
])('%j is refused at start', (env, message) => {
  expect(() => loginOf({ ...oauth, ...env })).toThrow(message);
});
