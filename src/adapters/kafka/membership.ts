import { onAbort, sleep, unlessAborted } from '../../core/waiting.ts';
import * as assignor from './assignor.ts';
import type { Cluster } from './cluster.ts';
import { asFault, check, Retries, typeOf } from './faults.ts';
import { committedOffsets, findCoordinator, type Commit } from './group-offsets.ts';
import type { Connection } from './connection.ts';
import { byTopic, flatten, nameOf, type Partition } from './partitions.ts';
import { AT_LATEST } from './progress.ts';
import type { Address } from './settings.ts';

const HEARTBEAT_MS = 1000;
const WATCH_TOPICS_MS = 10_000;
const LEAVE_TIMEOUT_MS = 2000;
/** Even an unchanged offset is committed this often, in case the previous owner's last commit came late and replaced it. */
const RECOMMIT_MS = 15_000;
const MAX_REJOINS = 10;
/** The brokers' default for `offset.metadata.max.bytes`. */
const METADATA_LENGTH = 4096;

export interface GroupOptions {
  group: string;
  /** `from` says where to start on a topic that the group has never read. The default is `earliest`. */
  topics: readonly { topic: string; from?: 'earliest' | 'latest' }[];
  /** How long the group waits for a silent member before it reassigns its partitions. The default is 30 s. */
  sessionTimeoutMs?: number;
}

interface MembershipOptions extends Required<GroupOptions> {
  offsetsToCommit(maxMetadataLength: number): Commit[];
  /** Receives the member's whole assignment after a rebalance, or an empty list when it drops out of the group. */
  onAssignment(partitions: Partition[]): void;
  /** Receives the group's commits for the assigned partitions after a rebalance, even for those that did not move. */
  onCommits(commits: Commit[]): void;
  /** Called when the member drops out of the group, after which it must commit nothing of what it had. */
  onLost(): void;
  /** Receives a message for operators while membership is failing, and `undefined` while it works. */
  onTrouble(why: string | undefined): void;
}

/**
 * One member of a consumer group. A single loop joins, sends heartbeats and commits, independently of the handlers. So
 * a slow handler cannot delay a heartbeat, commits stay in order, and none is sent after the member has dropped out.
 */
export class Membership {
  /** Resolves when the first assignment and its offsets are known. It never rejects, because faults are retried. */
  readonly joined: Promise<void>;
  readonly #cluster: Cluster;
  readonly #options: MembershipOptions;
  readonly #leaving = new AbortController();
  readonly #running: Promise<void>;
  #coordinator: Address | undefined;
  #memberId = '';
  #mustJoin = true;
  #recommitAt = 0;
  #metadataLength = METADATA_LENGTH;
  /** The current assignment. Nothing is committed until the group's offsets have been read into `committed`. */
  #generation: { id: number; partitions: Partition[]; committed?: Map<string, Commit | undefined> } | undefined;
  #session: NodeJS.Timeout | undefined;
  /** If this member leads the group, each topic's partition count at the time it made the assignment. */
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

  /** Commits and leaves the group, giving up after a few seconds. Returns whether the commit succeeded. */
  async leave(): Promise<boolean> {
    this.#leaving.abort();
    await unlessAborted(this.#running, AbortSignal.timeout(LEAVE_TIMEOUT_MS)).catch(() => this.#cluster.disconnect());
    const deadline = AbortSignal.timeout(LEAVE_TIMEOUT_MS);
    const tried = (work: () => Promise<unknown>) =>
      unlessAborted(work(), deadline).then(
        () => true,
        () => false,
      );
    const committed = await tried(async () => {
      await this.#running;
      await this.#commitProgress();
    });
    if (this.#memberId) await tried(async () => (await this.#toCoordinator()).send('LeaveGroup', this.#member));
    return committed;
  }

  get #member() {
    return { groupId: this.#options.group, memberId: this.#memberId };
  }

  async #toCoordinator(): Promise<Connection> {
    this.#coordinator ??= await findCoordinator(this.#cluster, this.#options.group);
    return this.#cluster.connection(this.#coordinator, 'group');
  }

  async #run(onJoined: () => void): Promise<void> {
    const retries = new Retries();
    const { signal } = this.#leaving;
    let rejoins = 0;
    while (!signal.aborted) {
      let waitMs = Math.min(HEARTBEAT_MS, this.#options.sessionTimeoutMs / 4);
      try {
        await (this.#mustJoin ? this.#join() : this.#heartbeat());
        await this.#readOffsets();
        await this.#commitProgress();
        if (!this.#mustJoin && !signal.aborted) {
          await this.#startNewPartitions();
          onJoined();
          this.#watchTopics();
        }
        retries.succeeded();
        rejoins = 0;
        if (this.#mustJoin) waitMs = 0;
      } catch (error) {
        // Being told to rejoin is a normal part of a rebalance, so it counts as a failure only if it keeps happening.
        const ordinary = this.#recover(asFault(error).type) && ++rejoins <= MAX_REJOINS;
        waitMs = ordinary ? 10 : retries.failed(error);
      }
      if (signal.aborted) return;
      this.#options.onTrouble((retries.lasting ?? this.#watch.lasting)?.message);
      await sleep(waitMs, signal).catch(() => {});
    }
  }

  /** Updates the member's state after an error, and returns whether the error only means that it must rejoin. */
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

  /** Restarts the session timer. If it runs out, the group may have reassigned our partitions, so we give them up. */
  #renewSession(): void {
    clearTimeout(this.#session);
    this.#session = setTimeout(() => this.#loseAll(), this.#options.sessionTimeoutMs + HEARTBEAT_MS).unref();
  }

  #loseAll(): void {
    clearTimeout(this.#session);
    this.#generation = undefined;
    this.#mustJoin = true;
    this.#options.onAssignment([]);
    this.#options.onLost();
  }

  async #heartbeat(): Promise<void> {
    const request = { ...this.#member, groupGenerationId: this.#generation?.id ?? -1 };
    const { errorCode } = await (await this.#toCoordinator()).send('Heartbeat', request);
    // A rebalance is not thrown as an error, so that we still commit and the next owner does not repeat finished work.
    if (typeOf(errorCode) === 'REBALANCE_IN_PROGRESS') this.#mustJoin = true;
    else check(errorCode, `keep this member in group ${this.#options.group}`);
    this.#renewSession();
  }

  async #join(): Promise<void> {
    const { group, topics, sessionTimeoutMs: timeout } = this.#options;
    const coordinator = await this.#toCoordinator();
    const names = topics.map(({ topic }) => topic);
    const metadata = assignor.encodeSubscription(names, this.#generation?.partitions ?? []);
    const groupProtocols = [{ name: assignor.ASSIGNOR, metadata }];
    const request = { ...this.#member, sessionTimeout: timeout, rebalanceTimeout: timeout, groupProtocols };
    const joined = await coordinator.send('JoinGroup', { ...request, protocolType: 'consumer' }, timeout);
    this.#memberId = joined.memberId || this.#memberId;
    check(joined.errorCode, `join group ${group}`);
    this.#renewSession();

    const { generationId } = joined;
    const groupAssignment = await this.#assign(joined.members);
    const synced = await coordinator.send('SyncGroup', { ...this.#member, generationId, groupAssignment }, timeout);
    check(synced.errorCode, `join group ${group}`);
    this.#renewSession();
    this.#mustJoin = false;
    this.#generation = { id: generationId, partitions: assignor.decodeAssignment(synced.memberAssignment) };
    this.#options.onAssignment(this.#generation.partitions);
  }

  /** Computes the group's assignment. Kafka sends the member list only to the leader, so other members return none. */
  async #assign(members: { memberId: string; memberMetadata: Buffer }[]) {
    this.#assignedFor = undefined;
    if (members.length === 0) return [];
    const subscribers = members.map(assignor.decodeSubscription);
    const topics = subscribers.flatMap((each) => each.topics);
    const layout = await this.#cluster.layout(topics);
    this.#assignedFor = new Map(topics.map((topic) => [topic, layout.count(topic)]));
    const assignments = [...assignor.assign(subscribers, (topic) => layout.count(topic))];
    return assignments.map(([memberId, own]) => ({ memberId, memberAssignment: assignor.encodeAssignment(own) }));
  }

  async #readOffsets(): Promise<void> {
    const generation = this.#generation;
    if (!generation || generation.committed) return;
    const positions = await committedOffsets(await this.#toCoordinator(), this.#options.group, generation.partitions);
    if (generation !== this.#generation) return;
    generation.committed = new Map(positions.map((each) => [nameOf(each), each]));
    this.#options.onCommits(positions);
  }

  /** Picks a start for partitions with no committed offset. It commits first, so a restart cannot pick a later one. */
  async #startNewPartitions(): Promise<void> {
    const { group, topics } = this.#options;
    const generation = this.#generation;
    const uncommitted = generation?.partitions.filter((each) => !generation.committed?.has(nameOf(each))) ?? [];
    for (const { topic, partitions } of byTopic(uncommitted)) {
      const coordinator = await this.#toCoordinator();
      const layout = await this.#cluster.layout([topic]);
      const all = layout.partitions(topic);
      const existing = await committedOffsets(coordinator, group, all);
      // `latest` applies only to a topic that the group has never read, and then to all its partitions in one commit.
      // A partition that is added later is read from its start, so that none of its records are skipped.
      const atEnd = existing.length === 0 && topics.find((each) => each.topic === topic)?.from === 'latest';
      const missing = partitions.filter(({ partition }) => !existing.some((each) => each.partition === partition));
      const edges = await this.#cluster.offsets(layout, atEnd ? all : missing, atEnd ? 'end' : 'start');
      const chosen = edges.map((each) => ({ ...each, metadata: atEnd ? AT_LATEST : undefined }));
      await this.#commit(chosen);
      if (generation !== this.#generation) return;
      const own = new Set(partitions.map(nameOf));
      const starts = [...existing, ...chosen].filter((each) => own.has(nameOf(each)));
      // Storing no commit forces another, in case a member that started at the same time chose another offset.
      for (const start of starts) generation?.committed?.set(nameOf(start), undefined);
      this.#options.onCommits(starts);
    }
  }

  async #commitProgress(): Promise<void> {
    const committed = this.#generation?.committed;
    if (!committed) return;
    if (performance.now() > this.#recommitAt) {
      this.#recommitAt = performance.now() + RECOMMIT_MS;
      for (const name of committed.keys()) committed.set(name, undefined);
    }
    const moved = this.#options.offsetsToCommit(this.#metadataLength).filter((each) => {
      const last = committed.get(nameOf(each));
      return last?.offset !== each.offset || (last.metadata ?? '') !== each.metadata;
    });
    const refused = await this.#commit(moved);
    for (const each of moved) if (!refused.has(nameOf(each))) committed.set(nameOf(each), each);
    if (![...refused.values()].includes('OFFSET_METADATA_TOO_LARGE') || this.#metadataLength === 0) return;
    this.#metadataLength >>= 1;
    await this.#commitProgress();
  }

  /** Gives the partitions that were refused for a cause of their own, which is no reason to stop the others. */
  async #commit(commits: Commit[]): Promise<Map<string, string>> {
    const refused = new Map<string, string>();
    if (!this.#generation || commits.length === 0) return refused;
    const request = { ...this.#member, groupGenerationId: this.#generation.id, topics: byTopic(commits) };
    for (const each of flatten((await (await this.#toCoordinator()).send('OffsetCommit', request)).responses)) {
      const type = typeOf(each.errorCode);
      if (type === 'UNKNOWN_TOPIC_OR_PARTITION' || type === 'OFFSET_METADATA_TOO_LARGE')
        refused.set(nameOf(each), type);
      else check(each.errorCode, `commit the offset of group ${this.#options.group} on ${nameOf(each)}`);
    }
    return refused;
  }

  /**
   * Checks the topics' metadata now and then, to rebalance when partitions come or go and to report a missing topic. It
   * runs in the background, because waiting for an unresponsive broker would delay heartbeats to a healthy one.
   */
  #watchTopics(): void {
    if (performance.now() < this.#watchAt) return;
    this.#watchAt = Infinity;
    const look = async () => {
      const topics = [...(this.#assignedFor?.keys() ?? this.#options.topics.map(({ topic }) => topic))];
      const layout = await this.#cluster.layout(topics);
      for (const [topic, count] of this.#assignedFor ?? []) {
        // A topic that is made again can have fewer partitions than before.
        if (layout.count(topic) > 0 && layout.count(topic) !== count) this.#mustJoin = true;
      }
      for (const topic of topics) layout.require(topic);
      this.#watch.succeeded();
      return WATCH_TOPICS_MS;
    };
    void look()
      .catch((error: unknown) => this.#watch.failed(error))
      .then((waitMs) => (this.#watchAt = performance.now() + waitMs));
  }
}
