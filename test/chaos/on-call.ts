import { fromPointer } from '../../src/state/facts.ts';
import type { Kafka, Publisher } from '../../src/adapters/kafka/index.ts';
import type { Signer } from '../../producers/records.ts';
import { signVerdict, type Ruling } from '../../producers/verdicts.ts';
import type { Hold } from '../../schemas/index.ts';
import { holdKeys } from '../../src/state/holds.ts';
import { seeded } from './random.ts';
import type { RedisPair } from './servers.ts';
import type { Target } from './target.ts';

type Choice = Pick<Ruling, 'action' | 'resolution'>;

/** Approvals are approved, rejected or left open. After a rejection comes an approval, which must count for nothing. */
const ON_APPROVALS: Choice[][] = [
  [{ action: 'approve' }],
  [{ action: 'approve' }, { action: 'approve' }],
  [{ action: 'reject' }, { action: 'approve' }],
  [],
];

interface OnCallOptions {
  seed: number;
  signer: Signer;
  publisher: Publisher;
  kafka: Kafka;
  redis: RedisPair;
  target: Target;
}

/** Plays the person on call, who sees the holds that Redis lists. */
export class OnCall {
  readonly #options: OnCallOptions;
  readonly #prefix: string;
  readonly #seen = new Set<string>();

  constructor(options: OnCallOptions) {
    this.#options = options;
    this.#prefix = `intentgate:{${options.signer.pipeline.name}}:`;
  }

  open(queue: 'approvals' | 'deadLetters'): Promise<string[]> {
    return this.#options.redis.primary.client.zrange(this.#prefix + holdKeys.open(queue), 0, -1);
  }

  /** Gives how many verdicts it sent. */
  answerApprovals(): Promise<number> {
    return this.#rule('approvals', ({ origin }) =>
      seeded(this.#options.seed, origin.partition, origin.offset).pick(ON_APPROVALS),
    );
  }

  /** Once the faults are over: replays what the bad deploy held, and settles writes in doubt by asking the target. */
  clearUp(): Promise<number> {
    return this.#rule('deadLetters', ({ code, intent }) => {
      if (code === 'schema_invalid') return [{ action: 'replay' }];
      if (code !== 'unknown' || !intent) return [];
      return [
        { action: 'replay', resolution: this.#options.target.hasMade(intent.idempotencyKey) ? 'done' : 'not_done' },
      ];
    });
  }

  async #rule(queue: 'approvals' | 'deadLetters', choose: (hold: Hold) => Choice[]): Promise<number> {
    const { redis, signer, publisher, kafka } = this.#options;
    const messages = [];
    for (const id of await this.open(queue)) {
      const at = !this.#seen.has(id) && (await redis.primary.client.hget(this.#prefix + holdKeys.hold(id), 'at'));
      const value =
        at && (await kafka.recordAt(fromPointer(signer.pipeline.topics[queue], at.slice(1))))?.value?.toString();
      if (!value) continue;
      this.#seen.add(id);
      const hold: Hold = JSON.parse(value);
      const signed = { actor: 'on-call', reason: 'the fault suite', callsHash: hold.callsHash };
      messages.push(...choose(hold).map((choice) => signVerdict(signer, hold, { ...choice, ...signed }).message));
    }
    await publisher.send(messages);
    return messages.length;
  }
}
