import type { Code, Issue } from '../../schemas/index.ts';

/** Why an item or an answer was refused. Only `feedback` can contain the item's data. */
export interface Failure {
  code: Code;
  tool?: string;
  issues: Issue[];
  /** What the model is told. It may quote data, so it is never stored in the clear or logged. */
  feedback?: string;
}

export function failure(code: Code, detail?: string, rest?: Partial<Failure>): Failure {
  return { code, issues: detail ? [{ path: '', code: detail }] : [], ...rest };
}

const BRAND = Symbol.for('intentgate.error');

/** A pipeline file may load its own copy of this package, so `instanceof` compares a brand instead of the class. */
function brandedError<Brand extends string>(brand: Brand) {
  return class extends Error {
    override name: string = brand;
    readonly [BRAND] = brand;

    static override [Symbol.hasInstance](value: unknown): boolean {
      return typeof value === 'object' && value !== null && Reflect.get(value, BRAND) === brand;
    }
  };
}

/** Thrown by a hook or a handler to say "nothing happened, try later". It costs the item no attempt. */
export class Unavailable extends brandedError('Unavailable') {
  /** How long the service asked to be left alone. */
  readonly retryAfterMs: number | undefined;

  constructor(message?: string, options?: ErrorOptions & { retryAfterMs?: number }) {
    super(message, options);
    this.retryAfterMs = options?.retryAfterMs;
  }
}

/** A mistaken date must not stop a tool for days. */
const MOST_RETRY_AFTER_MS = 10 * 60_000;

/** The wait that an error asks for, or 0. */
export function retryAfterMs(error: unknown): number {
  const asked = error instanceof Unavailable ? Number(error.retryAfterMs) : 0;
  return asked > 0 ? Math.min(asked, MOST_RETRY_AFTER_MS) : 0;
}

/**
 * Thrown by a handler to say "nothing happened, and trying again will not help".
 * The message is published on the results topic and shown to the model.
 */
export class ToolError extends brandedError('ToolError') {}

/** Thrown by a built-in decoder to reject a record. Its message is the dead letter's issue code, so it quotes no data. */
export class Unreadable extends brandedError('Unreadable') {}

/** A mistake that the person running the program can fix. The message gives the cause and the remedy. */
export class UsageError extends brandedError('UsageError') {}

/** A hook, a handler or a request has not ended in time. */
export class DeadlinePassed extends Error {}

const NETWORK_CODE =
  /^(ECONN(REFUSED|RESET|ABORTED)|ETIMEDOUT|EPIPE|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_(SOCKET|\w+_TIMEOUT))$/;

/** The system's code for a failed connection, if the error or one of its causes has one. */
export function networkCode(error: unknown): string | undefined {
  for (let cause = error, depth = 0; cause instanceof Object && depth < 5; depth++) {
    const code: unknown = Reflect.get(cause, 'code');
    if (typeof code === 'string' && NETWORK_CODE.test(code)) return code;
    cause = Reflect.get(cause, 'cause');
  }
  return undefined;
}

/** Gives what may be logged of an error whose message could quote an item: its class, and where it was thrown. */
export type DescribeError = (error: unknown) => { error: string; at?: string };
