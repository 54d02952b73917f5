// Keeps what each contract hash stands for. The text is on the digests topic, and one digest says where each is.
import { signRecord } from '../../producers/records.ts';
import type { DigestBatch } from '../../schemas/index.ts';
import { RecordTooLarge, type Publisher } from '../adapters/kafka/index.ts';
import { describeContract } from '../core/pipeline/contract-text.ts';
import type { Access } from './access.ts';
import { KEY } from './digest-log.ts';
import { digestNames, fromBase36, fromPointer, toBase36, toPointer, update } from './facts.ts';
import { recordAt } from './trail.ts';

export type PublishedContract = NonNullable<DigestBatch['contract']>;

/** Its facts are `C<hash>=<time>:<pointer>`, so the latest copy of each contract wins. */
const CATALOGUE = digestNames.other('contracts');

async function catalogue({ digests }: Access) {
  const facts = Object.entries((await digests.read(CATALOGUE)) ?? {});
  return facts.map(([name, value = '']) => {
    const [time = '', pointer = ''] = value.split(':');
    return { hash: name.slice(1), publishedAt: fromBase36(time), pointer };
  });
}

async function contractAt(access: Access, { hash, pointer }: { hash: string; pointer: string }) {
  const record = await recordAt(access, 'digest', fromPointer(access.pipeline.topics.digests, pointer));
  return record?.contract?.hash === hash ? record.contract : undefined;
}

/** The published contracts whose hashes begin this way. */
export async function findContracts(access: Access, start: string): Promise<PublishedContract[]> {
  const entries = (await catalogue(access)).filter(({ hash }) => hash.startsWith(start));
  return (await Promise.all(entries.map((each) => contractAt(access, each)))).filter((each) => each !== undefined);
}

/** Four texts of this many characters fit the smallest topics, even if JSON needs six bytes for each character. */
const ABRIDGED_CHARACTERS = 40_000;
const LEFT_OUT = '[Left out, because the digests topic takes only small records.]';

function abridged({ instructions, request, schemas, samplePrompts, ...rest }: PublishedContract): PublishedContract {
  const json = (text: string) => (text.length > ABRIDGED_CHARACTERS ? JSON.stringify(LEFT_OUT) : text);
  const ending = instructions.length > ABRIDGED_CHARACTERS ? `\n${LEFT_OUT}` : '';
  return {
    ...rest,
    instructions: instructions.slice(0, ABRIDGED_CHARACTERS) + ending,
    request: json(request),
    schemas: json(schemas),
    samplePrompts: samplePrompts && json(samplePrompts),
  };
}

/**
 * Publishes this decider's contract unless it is known. It also publishes again, past deploys included, each that is
 * half a dedupe window old, because Kafka would delete it while holds and decisions still name it.
 */
export async function keepContracts(access: Access & { publisher: Publisher }): Promise<void> {
  const { pipeline, publisher, digests } = access;
  const entries = await catalogue(access);
  const oldest = Date.now() - pipeline.settings.dedupeWindowMs / 2;
  const aging = entries.filter(({ publishedAt }) => publishedAt < oldest);
  const due = (await Promise.all(aging.map((each) => contractAt(access, each)))).filter((each) => each !== undefined);
  const hash = pipeline.contract();
  const kept = [...entries.filter((each) => !aging.includes(each)), ...due];
  if (!kept.some((each) => each.hash === hash)) {
    due.push({ hash, firstSeen: new Date().toISOString(), ...describeContract(pipeline) });
  }
  for (const contract of due) {
    const now = Date.now();
    const time = new Date(now).toISOString();
    const send = (text: PublishedContract) => {
      const record: DigestBatch = {
        version: 1,
        id: `${text.hash}.${now}`,
        time,
        digests: '',
        reached: {},
        contract: text,
      };
      return publisher.send([signRecord(access, { kind: 'digest', record }, { key: KEY }).message]);
    };
    const [position] = await send(contract).catch((error: unknown) => {
      if (error instanceof RecordTooLarge) return send(abridged(contract));
      throw error;
    });
    const fact = position && `${toBase36(now)}:${toPointer(position)}`;
    await digests.merge(update(CATALOGUE, now, { [`C${contract.hash}`]: fact }));
  }
}
