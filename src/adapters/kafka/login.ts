import { explanationOf } from '../../core/service-down.ts';
import { KafkaFault } from './faults.ts';
import type { Sasl } from './kafkajs.ts';
import type { KafkaSettings, TokenLogin } from './settings.ts';

export function loginFor(sasl: KafkaSettings['sasl']): Sasl | undefined {
  if (!sasl) return undefined;
  if (sasl.mechanism === 'OAUTHBEARER') return tokenLogin(sasl);
  const login = {
    mechanism: sasl.mechanism,
    username: sasl.username,
    get password() {
      return sasl.password();
    },
  };
  // The cast is safe: kafkajs accepts the mechanism's name in upper case, although its types allow only lower case.
  return login as unknown as Sasl;
}

/** We implement OAUTHBEARER ourselves because kafkajs ignores the broker's answer, and so misses a refused token. */
function tokenLogin({ mechanism, tokens, extensions }: TokenLogin): Sasl {
  return {
    mechanism,
    authenticationProvider: ({ saslAuthenticate }) => ({
      async authenticate() {
        const token = await tokens.get().catch((error: unknown) => {
          const why = explanationOf(error);
          throw why ? new KafkaFault('LOGIN', `Cannot log in to Kafka. ${why}`, true) : error;
        });
        const greeting = Buffer.from(['n,,', `auth=Bearer ${token}`, ...extensions, '', ''].join('\x01'));
        const length = Buffer.alloc(4);
        length.writeInt32BE(greeting.length);
        try {
          const refused = await saslAuthenticate({
            request: { encode: () => Buffer.concat([length, greeting]) },
            response: { decode: (answer) => answer, parse: (answer) => answer.length > length.length },
          });
          if (refused) throw Object.assign(new Error('token refused'), { type: 'SASL_AUTHENTICATION_FAILED' });
        } catch (error) {
          if ((error as { type?: string }).type === 'SASL_AUTHENTICATION_FAILED') tokens.refused?.(token);
          throw error;
        }
      },
    }),
  };
}
