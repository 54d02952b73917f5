import { sign } from 'node:crypto';
import { startJsonServer } from './json-server.ts';

export const CLIENT = { id: 'intent gate', secret: 'c0rrect+horse:%' };

/** Without a private key the token is unsigned, which is what Kafka's default validator takes. */
export function jwt(secondsLeft, privateKey?) {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const now = Math.floor(Date.now() / 1000);
  const header = privateKey ? { alg: 'RS256', kid: 'one' } : { alg: 'none' };
  const claims = { sub: 'admin', iss: 'tests', aud: 'kafka', iat: now - 600, exp: now + secondsLeft };
  const signed = `${part(header)}.${part(claims)}`;
  return `${signed}.${privateKey ? sign('sha256', Buffer.from(signed), privateKey).toString('base64url') : ''}`;
}

/** An OAuth server that grants client credentials to `CLIENT`. Set `down` to make it answer 503. */
export async function startTokenServer(options = {}) {
  const { seconds = 3600, keyPair } = options;
  const state = { down: false, issued: [] };
  const server = await startJsonServer(({ url, headers, body }) => {
    if (url.pathname === '/keys')
      return [200, { keys: [{ ...keyPair.publicKey.export({ format: 'jwk' }), kid: 'one' }] }];
    if (state.down) return [503, {}];
    const login = Buffer.from(headers.authorization.replace('Basic ', ''), 'base64').toString();
    const [id, secret] = login.split(':').map((part) => new URLSearchParams(`=${part}`).get(''));
    if (id !== CLIENT.id || secret !== CLIENT.secret) return [401, { error: 'invalid_client', echo: secret }];
    if (new URLSearchParams(body).get('grant_type') !== 'client_credentials') return [400, {}];
    state.issued.push(jwt(seconds + 1, keyPair?.privateKey));
    return [200, { access_token: state.issued.at(-1), token_type: 'Bearer', expires_in: seconds }];
  });
  const env = {
    KAFKA_SASL_MECHANISM: 'OAUTHBEARER',
    KAFKA_OAUTH_TOKEN_URL: `${server.url}/token`,
    KAFKA_OAUTH_CLIENT_ID: CLIENT.id,
    KAFKA_OAUTH_CLIENT_SECRET: CLIENT.secret,
  };
  return Object.assign(state, server, { env });
}
