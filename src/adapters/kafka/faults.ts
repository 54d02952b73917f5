import { describeError, UsageError } from '../../core/errors.ts';
import { backoffMs, sleep } from '../../core/waiting.ts';
import { errorCodes } from './kafkajs.ts';

/** A failure whose message, a cause and a mend, is fit to show. It never quotes a record or a password. */
export class KafkaFault extends Error {
  override name = 'KafkaFault';
  /** Kafka's name for the error, or `CONNECTION`, `LOGIN` or `UNREADABLE`. */
  readonly type: string;
  /** Whether it may pass unaided. */
  readonly transient: boolean;

  constructor(type: string, message: string, transient = false) {
    super(message);
    this.type = type;
    this.transient = transient;
  }
}

const TOO_FEW_REPLICAS = 'Too few replicas are in sync: bring the brokers back.';
const MENDS: Record<string, string> = {
  UNKNOWN_TOPIC_OR_PARTITION: 'The topic does not exist: create it, or run `intentgate setup`.',
  INVALID_TOPIC_EXCEPTION: 'A topic name is up to 249 letters, digits, dots, hyphens and underscores.',
  TOPIC_AUTHORIZATION_FAILED: 'Grant this user the ACL for that; `intentgate setup --print` lists them.',
  GROUP_AUTHORIZATION_FAILED: 'Grant this user the Read ACL on the group; `intentgate setup --print` lists the ACLs.',
  LEADER_NOT_AVAILABLE: 'The partition has no leader: bring its brokers back.',
  NOT_ENOUGH_REPLICAS: TOO_FEW_REPLICAS,
  NOT_ENOUGH_REPLICAS_AFTER_APPEND: TOO_FEW_REPLICAS,
  GROUP_COORDINATOR_NOT_AVAILABLE:
    'Check that as many brokers are up as their offsets.topic.replication.factor asks for.',
  INCONSISTENT_GROUP_PROTOCOL: 'Another kind of client is using the group: stop it, or choose another group.',
  INVALID_SESSION_TIMEOUT: "Choose one within the brokers' group.min.session.timeout.ms and its maximum.",
  INVALID_RECORD: 'A compacted topic takes no record without a key: check its cleanup.policy.',
};

const KNOWN = new Map(errorCodes.map((each) => [each.code, each]));

export function typeOf(errorCode: number): string {
  return errorCode === 0 ? 'NONE' : (KNOWN.get(errorCode)?.type ?? `error ${errorCode}`);
}

/** `action` completes "Kafka could not ...". */
export function refusal(errorCode: number, action: string, detail?: string | null): KafkaFault {
  const type = typeOf(errorCode);
  const mend = MENDS[type] ?? detail?.replace(/\p{Cc}+/gu, ' ') ?? "If this lasts, see the brokers' logs.";
  return new KafkaFault(type, `Kafka could not ${action} (${type}). ${mend}`, KNOWN.get(errorCode)?.retriable);
}

export function check(errorCode: number, action: string): void {
  if (errorCode !== 0) throw refusal(errorCode, action);
}

export function asFault(error: unknown): KafkaFault {
  if (error instanceof KafkaFault) return error;
  const { error: kind, at = 'an unknown place' } = describeError(error);
  return new KafkaFault('BUG', `The Kafka client failed with ${kind} at ${at}. Please report this.`);
}

/** Elections and new groups cause faults that are over in less than this. */
const PATIENCE_MS = 2000;

/** One run of failures: how long to wait, and whether it is worth telling anyone yet. */
export class Retries {
  #failures = 0;
  #since = 0;
  latest: KafkaFault | undefined;
  /** The latest fault, once there has been one that needs a person or they have gone on for a while. */
  lasting: KafkaFault | undefined;

  /** Returns the time to wait before the next try. */
  failed(error: unknown): number {
    const fault = (this.latest = asFault(error));
    if (this.#failures === 0) this.#since = performance.now();
    if (this.lasting || !fault.transient || performance.now() - this.#since >= PATIENCE_MS) this.lasting = fault;
    return backoffMs(this.#failures++, 25, 1000);
  }

  succeeded(): void {
    this.#failures = 0;
    this.latest = this.lasting = undefined;
  }
}

/** For commands: rides out a brief fault, and throws a `UsageError` for any other. */
export async function briefly<T>(attempt: () => Promise<T>, extraMs = 0): Promise<T> {
  const retries = new Retries();
  const notBefore = performance.now() + extraMs;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof KafkaFault)) throw error;
      const waitMs = retries.failed(error);
      if (!error.transient || (retries.lasting && performance.now() > notBefore)) throw new UsageError(error.message);
      await sleep(waitMs);
    }
  }
}
