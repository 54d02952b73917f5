import { onAbort, sleep, unlessAborted } from '../../core/waiting.ts';
import {
  assign,
  ASSIGNOR,
  decodeAssignment,
  decodeSubscription,
  encodeAssignment,
  encodeSubscription,
} from './assignor.ts';
import type { Cluster } from './cluster.ts';
import { asFault, check, Retries, typeOf } from './faults.ts';
import { committedOffsets, findCoordinator, firstOffsets } from './group-offsets.ts';
import type { Link } from './link.ts';
import { byTopic, flatten, nameOf, type Partition, type Position } from './partitions.ts';
import type { Address } from './settings.ts';

const TICK_MS = 1000;
const WATCH_TOPICS_MS = 10_000;
const FAREWELL_MS = 2000;
const MOST_BOUNCES = 10;

export interface MembershipOptions {
  group: string;
  topics: readonly { topic: string; from?: 'earliest' | 'latest' }[];
  sessionTimeoutMs: number;
  /** The partitions being worked on, each with the offset that may be committed. */
  positions(): Position[];
  /** Every partition but these is lost. */
  retain(partitions: Partition[]): void;
  /** The partition is this member's, and the group's offset is as given. It may be one that was retained. */
  own(position: Position): void;
  /** Called with a cause and a mend while membership is failing, and with nothing when it is well. */
  onTrouble(why: string | undefined): void;
}

/**
 * One member of a consumer group. Joining, heartbeats and commits take turns in a single loop, apart from fetching
 * and handlers. So slow work cannot miss a heartbeat, and no commit can overtake another or outlive its assignment.
 */
export class Membership {
  /** Resolves once the first assignment has its offsets. Until then, and after, faults are retried and reported. */
  readonly joined: Promise<void>;
  readonly #cluster: Cluster;
  readonly #options: MembershipOptions;
  readonly #leaving = new AbortController();
  readonly #running: Promise<void>;
  #coordinator: Address | undefined;
  #memberId = '';
  #mustJoin = true;
  /** `committed` is unset until it has been read from the group, and nothing is committed before that. */
  #term: { generation: number; partitions: Partition[]; committed?: Map<string, number> } | undefined;
  #session: NodeJS.Timeout | undefined;
  /** The partition counts that the assignment was made for, if this member made it. */
  #assignedFor: Map<string, number> | undefined;
  readonly #watch = new Retries();
  #watchAt = 0;

  constructor(cluster: Cluster, options: MembershipOptions) {
    this.#cluster = cluster;
    this.#options = options;
    let onJoined = () => {};
    this.joined = new Promise((resolve) => (onJoined = resolve));
    this.#running = this.#run(onJoined);
    onAbort(cluster.closed, () => {
      this.#leaving.abort();
      this.#loseAll();
    });
  }

  /** Commits and leaves, or gives up within a few seconds. Returns whether the commit was made. */
  async leave(): Promise<boolean> {
    this.#leaving.abort();
    await unlessAborted(this.#running, AbortSignal.timeout(FAREWELL_MS)).catch(() => this.#cluster.hangUp());
    const deadline = AbortSignal.timeout(FAREWELL_MS);
    const tried = (work: () => Promise<unknown>) =>
      unlessAborted(work(), deadline).then(
        () => true,
        () => false,
      );
    const committed = await tried(async () => {
      await this.#running;
      await this.#commitProgress();
    });
    if (this.#memberId) await tried(async () => (await this.#link()).send('LeaveGroup', this.#member));
    return committed;
  }

  get #member() {
    return { groupId: this.#options.group, memberId: this.#memberId };
  }

  async #link(): Promise<Link> {
    this.#coordinator ??= await findCoordinator(this.#cluster, this.#options.group);
    return this.#cluster.link(this.#coordinator, 'group');
  }

  async #run(onJoined: () => void): Promise<void> {
    const retries = new Retries();
    const { signal } = this.#leaving;
    let bounces = 0;
    while (!signal.aborted) {
      let waitMs = Math.min(TICK_MS, this.#options.sessionTimeoutMs / 4);
      try {
        await (this.#mustJoin ? this.#join() : this.#heartbeat());
        await this.#readOffsets();
        await this.#commitProgress();
        if (!this.#mustJoin && !signal.aborted) {
          await this.#placeNewPartitions();
          onJoined();
          this.#watchTopics();
        }
        retries.succeeded();
        bounces = 0;
        if (this.#mustJoin) waitMs = 0;
      } catch (error) {
        // Being sent back to join is ordinary, unless it never ends.
        const ordinary = this.#recover(asFault(error).type) && ++bounces <= MOST_BOUNCES;
        waitMs = ordinary ? 10 : retries.failed(error);
      }
      if (signal.aborted) return;
      this.#options.onTrouble((retries.lasting ?? this.#watch.lasting)?.message);
      await sleep(waitMs, signal).catch(() => {});
    }
  }

  /** Returns whether the fault is an ordinary step of the group protocol. */
  #recover(type: string): boolean {
    if (type === 'UNKNOWN_MEMBER_ID') this.#memberId = '';
    if (type === 'UNKNOWN_MEMBER_ID' || type === 'ILLEGAL_GENERATION') this.#loseAll();
    else if (type === 'REBALANCE_IN_PROGRESS' || type === 'MEMBER_ID_REQUIRED') this.#mustJoin = true;
    else {
      if (type === 'CONNECTION' || type.includes('COORDINATOR')) this.#coordinator = undefined;
      return false;
    }
    return true;
  }

  /** With no word from the coordinator for a session, the partitions may be another member's. */
  #heard(): void {
    clearTimeout(this.#session);
    this.#session = setTimeout(() => this.#loseAll(), this.#options.sessionTimeoutMs + TICK_MS).unref();
  }

  #loseAll(): void {
    clearTimeout(this.#session);
    this.#term = undefined;
    this.#mustJoin = true;
    this.#options.retain([]);
  }

  async #heartbeat(): Promise<void> {
    const request = { ...this.#member, groupGenerationId: this.#term?.generation ?? -1 };
    const { errorCode } = await (await this.#link()).send('Heartbeat', request);
    // The commit that follows is still accepted, and spares the next owner work that is done.
    if (typeOf(errorCode) === 'REBALANCE_IN_PROGRESS') this.#mustJoin = true;
    else check(errorCode, `keep this member in group ${this.#options.group}`);
    this.#heard();
  }

  async #join(): Promise<void> {
    const { group, topics, sessionTimeoutMs: timeout } = this.#options;
    const link = await this.#link();
    const metadata = encodeSubscription(
      topics.map(({ topic }) => topic),
      this.#options.positions(),
    );
    const terms = {
      sessionTimeout: timeout,
      rebalanceTimeout: timeout,
      groupProtocols: [{ name: ASSIGNOR, metadata }],
    };
    const joined = await link.send('JoinGroup', { ...this.#member, ...terms, protocolType: 'consumer' }, timeout);
    this.#memberId = joined.memberId || this.#memberId;
    check(joined.errorCode, `join group ${group}`);
    this.#heard();

    const { generationId } = joined;
    const groupAssignment = await this.#assign(joined.members);
    const synced = await link.send('SyncGroup', { ...this.#member, generationId, groupAssignment }, timeout);
    check(synced.errorCode, `join group ${group}`);
    this.#heard();
    this.#mustJoin = false;
    this.#term = { generation: generationId, partitions: decodeAssignment(synced.memberAssignment) };
    this.#options.retain(this.#term.partitions);
  }

  /** Only the group's leader is told of the members. */
  async #assign(members: { memberId: string; memberMetadata: Buffer }[]) {
    this.#assignedFor = undefined;
    if (members.length === 0) return [];
    const subscribers = members.map(decodeSubscription);
    const topics = subscribers.flatMap((each) => each.topics);
    const layout = await this.#cluster.layout(topics);
    this.#assignedFor = new Map(topics.map((topic) => [topic, layout.count(topic)]));
    return Array.from(
      assign(subscribers, (topic) => layout.count(topic)),
      ([memberId, partitions]) => ({
        memberId,
        memberAssignment: encodeAssignment(partitions),
      }),
    );
  }

  async #readOffsets(): Promise<void> {
    const term = this.#term;
    if (!term || term.committed) return;
    const positions = await committedOffsets(await this.#link(), this.#options.group, term.partitions);
    if (term !== this.#term) return;
    term.committed = new Map(positions.map((each) => [nameOf(each), each.offset]));
    for (const position of positions) this.#options.own(position);
  }

  /** A start is committed before it is used, so that a restart cannot choose a later one. */
  async #placeNewPartitions(): Promise<void> {
    const term = this.#term;
    const unplaced = term?.partitions.filter((each) => !term.committed?.has(nameOf(each))) ?? [];
    for (const { topic, partitions } of byTopic(unplaced)) {
      const from = this.#options.topics.find((each) => each.topic === topic)?.from;
      const link = await this.#link();
      const { fixed, fresh } = await firstOffsets(this.#cluster, link, this.#options.group, {
        topic,
        from,
        partitions,
      });
      await this.#commit(fresh);
      if (term !== this.#term) return;
      for (const start of [...fixed, ...fresh]) {
        if (!partitions.some(({ partition }) => partition === start.partition)) continue;
        // -1 has the next tick commit it again, in case a member that started at the same moment chose differently.
        term?.committed?.set(nameOf(start), -1);
        this.#options.own(start);
      }
    }
  }

  async #commitProgress(): Promise<void> {
    const committed = this.#term?.committed;
    if (!committed) return;
    const moved = this.#options.positions().filter((each) => committed.get(nameOf(each)) !== each.offset);
    await this.#commit(moved);
    for (const each of moved) committed.set(nameOf(each), each.offset);
  }

  async #commit(positions: Position[]): Promise<void> {
    if (!this.#term || positions.length === 0) return;
    const request = { ...this.#member, groupGenerationId: this.#term.generation, topics: byTopic(positions) };
    for (const each of flatten((await (await this.#link()).send('OffsetCommit', request)).responses)) {
      check(each.errorCode, `commit the offset of group ${this.#options.group} on ${nameOf(each)}`);
    }
  }

  /**
   * New partitions need a new assignment, and a topic that is missing or forbidden needs a report.
   * The loop does not wait for this: a broker that has gone silent would hold up heartbeats to a healthy one.
   */
  #watchTopics(): void {
    if (performance.now() < this.#watchAt) return;
    this.#watchAt = Infinity;
    const look = async () => {
      const topics = [...(this.#assignedFor?.keys() ?? this.#options.topics.map(({ topic }) => topic))];
      const layout = await this.#cluster.layout(topics);
      for (const [topic, count] of this.#assignedFor ?? []) if (layout.count(topic) > count) this.#mustJoin = true;
      for (const topic of topics) layout.require(topic);
      this.#watch.succeeded();
      return WATCH_TOPICS_MS;
    };
    void look()
      .catch((error: unknown) => this.#watch.failed(error))
      .then((waitMs) => (this.#watchAt = performance.now() + waitMs));
  }
}
