import type { Sasl } from './kafkajs.ts';
import { readSettingFile, type KafkaSettings } from './settings.ts';

export function loginFor(sasl: KafkaSettings['sasl']): Sasl | undefined {
  if (!sasl) return undefined;
  // The cast is safe: kafkajs accepts the mechanism's name in upper case, although its types allow only lower case.
  if (sasl.mechanism !== 'OAUTHBEARER') return { ...sasl } as unknown as Sasl;

  // We implement OAUTHBEARER ourselves because kafkajs ignores the broker's answer, and so misses a refused token.
  return {
    mechanism: sasl.mechanism,
    authenticationProvider: ({ saslAuthenticate }) => ({
      async authenticate() {
        const token = readSettingFile('KAFKA_SASL_TOKEN_FILE', sasl.tokenFile).trim();
        const greeting = Buffer.from(`n,,\x01auth=Bearer ${token}\x01\x01`);
        const length = Buffer.alloc(4);
        length.writeInt32BE(greeting.length);
        const refused = await saslAuthenticate({
          request: { encode: () => Buffer.concat([length, greeting]) },
          response: { decode: (answer) => answer, parse: (answer) => answer.length > length.length },
        });
        if (refused) throw Object.assign(new Error('token refused'), { type: 'SASL_AUTHENTICATION_FAILED' });
      },
    }),
  };
}
