import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { startKafka, startRedis } from '../../testing/stack/index.ts';
import { LOOPBACK } from '../../testing/stack/ports.ts';
import { startProxy, type TcpProxy } from '../support/proxy.ts';
import { findMarker } from './checker/leaks.ts';
import { partsOfSums } from '../support/limit-sums.ts';

export type Brokers = Awaited<ReturnType<typeof startBrokers>>;

/** Three brokers, each behind a proxy. */
export async function startBrokers() {
  const proxies: TcpProxy[] = [];
  const cluster = await startKafka({
    brokers: 3,
    // The checker needs to know when a record reached its topic.
    properties: { 'log.message.timestamp.type': 'LogAppendTime' },
    advertise: async (address) => {
      const proxy = await startProxy(address);
      proxies.push(proxy);
      return proxy.address;
    },
  });
  const stop = () => Promise.all([cluster.stop(), ...proxies.map((proxy) => proxy.stop())]);
  return { nodes: cluster.nodes, env: { KAFKA_BROKERS: cluster.brokers.join() }, proxies, stop };
}

// The append-only file then holds all that was ever written, uncompressed, for the search for leaks.
const KEEP_EVERYTHING = ['--auto-aof-rewrite-percentage', '0', '--rdbcompression', 'no', '--appendfsync', 'no'];

async function startNode() {
  const server = await startRedis({ args: KEEP_EVERYTHING });
  const client = new Redis(server.url, { maxRetriesPerRequest: null, retryStrategy: () => 50 }).on('error', () => {});
  return { ...server, client };
}

export type RedisPair = Awaited<ReturnType<typeof startRedisPair>>;

/** A primary and a replica. Each worker reaches the primary through a proxy of its own. */
export async function startRedisPair() {
  let [primary, replica] = await Promise.all([startNode(), startNode()]);
  const proxies = new Set<TcpProxy>();
  const leaks: string[] = [];

  const follow = () => replica.client.replicaof(LOOPBACK, primary.port);

  async function searchForLeaks(): Promise<string[]> {
    const [, dir] = (await primary.client.config('GET', 'dir')) as string[];
    const folder = join(dir as string, 'appendonlydir');
    for (const file of await readdir(folder)) leaks.push(...findMarker('Redis', await readFile(join(folder, file))));
    return leaks;
  }

  await follow();
  return {
    proxies,
    searchForLeaks,
    /** What each of the limits' counters holds. */
    async charged(): Promise<number[]> {
      const { client } = primary;
      const sums = await Promise.all((await client.keys('*}:limit:*')).map((key) => partsOfSums(client, key)));
      return sums.map(([all]) => Object.values(all).reduce((sum, amount) => sum + amount, 0));
    },
    get primary() {
      return primary;
    },

    async proxy(): Promise<TcpProxy> {
      const proxy = await startProxy(primary.url);
      proxy.retarget(primary.port);
      proxies.add(proxy);
      return proxy;
    },

    /** The replica misses the last `behindMs` of writes, which the primary has acknowledged. Gives when that began. */
    async failOver(behindMs: number): Promise<{ from: number; to: number }> {
      await searchForLeaks();
      while (!(await replica.client.info('replication')).includes('master_link_status:up')) await sleep(50);
      const from = Date.now();
      await replica.client.replicaof('NO', 'ONE');
      await sleep(behindMs);
      await primary.kill();
      [primary, replica] = [replica, primary];
      for (const proxy of proxies) proxy.retarget(primary.port);
      const to = Date.now();
      await replica.restart();
      await follow();
      return { from, to };
    },

    async stop(): Promise<void> {
      for (const { client } of [primary, replica]) client.disconnect();
      await Promise.all([primary, replica, ...proxies].map((each) => each.stop()));
    },
  };
}
