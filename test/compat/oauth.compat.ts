import { generateKeyPairSync } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, expect, onTestFinished, test, vi } from 'vitest';
import { definePipeline } from '../../app/index.ts';
import { reply } from '../../app/testing.ts';
import { startKafka } from '../../testing/stack/index.ts';
import { startProxy } from '../support/proxy.ts';
import { startRig, until } from '../support/rig.ts';
import { refund, support, ticket } from '../support/support-pipeline.ts';
import { jwt, startTokenServer } from '../support/token-server.ts';

const TOKEN_SECONDS = 8;
const SECURITY = 'org.apache.kafka.common.security.oauthbearer';

afterAll(() => void vi.unstubAllEnvs());

test('a pipeline runs across several expiries, on a broker that verifies signed tokens', async () => {
  const keyPair = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const server = await startTokenServer({ seconds: TOKEN_SECONDS, keyPair });
  onTestFinished(server.close);
  vi.stubEnv('JAVA_TOOL_OPTIONS', `-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=${server.url}/keys`);
  let proxy;
  const broker = await startKafka({
    protocol: 'SASL_PLAINTEXT',
    advertise: async (address) => (proxy = await startProxy(address)).address,
    properties: {
      'sasl.enabled.mechanisms': 'OAUTHBEARER',
      'sasl.oauthbearer.jwks.endpoint.url': `${server.url}/keys`,
      'sasl.oauthbearer.expected.audience': 'kafka',
      'sasl.oauthbearer.expected.issuer': 'tests',
      'sasl.oauthbearer.clock.skew.seconds': 0,
      'listener.name.client.oauthbearer.sasl.jaas.config': `${SECURITY}.OAuthBearerLoginModule required;`,
      'listener.name.client.oauthbearer.sasl.server.callback.handler.class': `${SECURITY}.OAuthBearerValidatorCallbackHandler`,
      // With this set, a session ends when its token expires.
      'connections.max.reauth.ms': 3_600_000,
    },
  });
  onTestFinished(() => Promise.all([broker.stop(), proxy.stop()]));
  const logins = [];
  // This only watches the requests: it chooses none whose reply is to be dropped.
  void proxy.swallowReplies((request) => {
    if (request.includes('auth=Bearer')) logins.push(request.toString());
    return false;
  });

  const env = {
    KAFKA_BROKERS: proxy.address,
    ...server.env,
    KAFKA_SASL_EXTENSIONS: 'logicalCluster=lkc-1,identityPoolId=p',
  };
  const rig = await startRig({ env, script: () => reply.decision(refund()) });
  // The decider gets its tokens from a function, as for MSK IAM, and the executor from the token server.
  const kafkaToken = () => jwt(20, keyPair.privateKey);
  const effects = [];
  const workers = await Promise.all([
    rig.run({ KAFKA_OAUTH_TOKEN_URL: '' }, definePipeline({ ...support(rig.name), kafkaToken })),
    rig.execute({ refund_order: { run: ({ input }) => (effects.push(input.order_id), { refund_id: 'R' }) } }),
  ]);
  const [sent, linesAtStart] = [[], rig.logLines.length];
  for (const end = Date.now() + 4 * TOKEN_SECONDS * 1000; Date.now() < end; await sleep(250)) {
    sent.push(ticket(sent.length));
    await rig.send(sent.at(-1));
  }

  await until(() => expect(effects.map(String).sort()).toEqual(sent.map(({ order_id }) => String(order_id)).sort()));
  expect(await rig.records('deadLetters')).toEqual([]);
  expect(workers.map((worker) => worker.troubles())).toEqual([{}, {}]);
  expect(rig.logLines.slice(linesAtStart).filter((line) => JSON.parse(line).level >= 40)).toEqual([]);
  expect(new Set(server.issued).size).toBeGreaterThanOrEqual(4);
  expect(logins.length).toBeGreaterThan(0);
  for (const login of logins) expect(login).toContain('\x01logicalCluster=lkc-1\x01identityPoolId=p\x01\x01');
  console.log(`${effects.length} effects, ${server.issued.length} tokens, ${logins.length} logins`);
});
