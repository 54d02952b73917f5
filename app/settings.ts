import { destination, pino } from 'pino';
import type { Env } from '../src/adapters/env.ts';
import { UsageError } from '../src/core/errors.ts';
import type { Log } from '../src/core/health.ts';

export type { Env };

export interface ConnectOptions {
  /** Settings, by the names of their environment variables. Default: `process.env`. */
  env?: Env;
  /** A pino logger, or anything like one. Default: JSON lines on standard error. */
  log?: Log;
}

const LEVELS = ['debug', 'info', 'warn', 'error', 'silent'];

export function createLog(env: Env, defaultLevel: string): Log {
  const level = env.INTENTGATE_LOG || defaultLevel;
  if (!LEVELS.includes(level)) throw new UsageError(`INTENTGATE_LOG must be one of ${LEVELS.join(', ')}.`);
  return pino({ level, formatters: { level: (name) => ({ level: name }) } }, destination({ dest: 2, sync: true }));
}

export function milliseconds(env: Env, name: string, byDefault: number, least: number): number {
  const ms = Number(env[name] || byDefault);
  if (Number.isSafeInteger(ms) && ms >= least) return ms;
  throw new UsageError(`${name} must be a whole number of milliseconds, at least ${least}.`);
}
