import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { UsageError } from '../../core/errors.ts';
import type { Env } from '../env.ts';

export interface Address {
  host: string;
  port: number;
}

export interface KafkaSettings {
  brokers: Address[];
  /** Each value is PEM text, not a path. Without `ca`, Node's built-in certificate authorities are trusted. */
  tls?: { ca?: string; cert?: string; key?: string };
  sasl?:
    | { mechanism: 'PLAIN' | 'SCRAM-SHA-256' | 'SCRAM-SHA-512'; username: string; password: string }
    | { mechanism: 'OAUTHBEARER'; tokenFile: string };
}

export function kafkaSettings(env: Env): KafkaSettings {
  return { brokers: brokers(env), tls: tls(env), sasl: sasl(env) };
}

export function readSettingFile(setting: string, path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    // The message leaves out the path, because a user may have put the secret itself in the setting by mistake.
    const { code } = error as NodeJS.ErrnoException;
    throw new UsageError(`${setting} names a file that cannot be read (${code}). Set it to the file's path.`);
  }
}

function brokers(env: Env): Address[] {
  const entries = (env.KAFKA_BROKERS ?? '').split(/[\s,]+/).filter(Boolean);
  if (entries.length === 0) {
    throw new UsageError('KAFKA_BROKERS is not set. Set it to host:port, or to several with commas between them.');
  }
  return entries.map((entry, index) => {
    const [, ipv6, name, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d+)$/i.exec(entry) ?? [];
    const host = ipv6 ?? name;
    if (!host || Number(port) < 1 || Number(port) > 65_535) {
      throw new UsageError(
        `Entry ${index + 1} of KAFKA_BROKERS is not host:port. Write it as in kafka-1:9092, with no scheme or password.`,
      );
    }
    return { host, port: Number(port) };
  });
}

function tls(env: Env): KafkaSettings['tls'] {
  const flag = env.KAFKA_TLS?.toLowerCase() ?? '';
  if (!['', 'true', '1', 'false', '0'].includes(flag)) throw new UsageError('KAFKA_TLS must be true or false.');
  const [ca, cert, key] = ['KAFKA_TLS_CA', 'KAFKA_TLS_CERT', 'KAFKA_TLS_KEY'].map((setting) =>
    env[setting] ? readSettingFile(setting, env[setting]) : undefined,
  );
  const hasFiles = (ca ?? cert ?? key) !== undefined;
  if (flag === 'false' || flag === '0') {
    if (hasFiles) throw new UsageError('KAFKA_TLS is false, but a KAFKA_TLS_ file is set. Unset one or the other.');
    return undefined;
  }
  if (!flag && !hasFiles) return undefined;
  if ((cert === undefined) !== (key === undefined)) {
    throw new UsageError('A client certificate needs both KAFKA_TLS_CERT and KAFKA_TLS_KEY. Set the other one too.');
  }
  mustLoad(() => ca === undefined || new X509Certificate(ca), 'KAFKA_TLS_CA must be a file of PEM certificates.');
  mustLoad(
    () => createSecureContext({ cert, key }),
    'KAFKA_TLS_CERT and KAFKA_TLS_KEY must be a PEM certificate and its unencrypted PEM key.',
  );
  return { ca, cert, key };
}

function mustLoad(load: () => unknown, otherwise: string): void {
  try {
    load();
  } catch {
    throw new UsageError(otherwise);
  }
}

function sasl(env: Env): KafkaSettings['sasl'] {
  const { KAFKA_SASL_USERNAME: username, KAFKA_SASL_PASSWORD: password, KAFKA_SASL_TOKEN_FILE: tokenFile } = env;
  const mechanism = env.KAFKA_SASL_MECHANISM?.toUpperCase();
  if (!mechanism && !username && !password && !tokenFile) return undefined;
  switch (mechanism) {
    case 'PLAIN':
    case 'SCRAM-SHA-256':
    case 'SCRAM-SHA-512':
      if (username && password) return { mechanism, username, password };
      throw new UsageError(`SASL ${mechanism} needs KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD. Set both.`);
    case 'OAUTHBEARER':
      if (!tokenFile) throw new UsageError('SASL OAUTHBEARER needs a token. Set KAFKA_SASL_TOKEN_FILE to its path.');
      readSettingFile('KAFKA_SASL_TOKEN_FILE', tokenFile);
      return { mechanism, tokenFile };
    default:
      throw new UsageError('Set KAFKA_SASL_MECHANISM to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER.');
  }
}
