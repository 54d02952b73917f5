import { execFileSync } from 'node:child_process';
import { chownSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { writeProperties } from '../../testing/stack/kafka.ts';
import { freePort, LOOPBACK } from '../../testing/stack/ports.ts';
import { findJars, fromCondaForge } from '../../testing/stack/programs.ts';
import { startRedis } from '../../testing/stack/redis.ts';
import { startServer } from '../../testing/stack/server.ts';
import { Workspace } from '../../testing/stack/workspace.ts';

/** A folder whose processes end with the test. */
export function testWorkspace() {
  const workspace = new Workspace();
  onTestFinished(() => workspace.clear());
  return workspace;
}

/** One broker of a release before 4.0, with ZooKeeper, which all of them can use. Gives its address. */
export async function startOlderKafka(version) {
  const { java, args } = await findJars(`Kafka ${version}`, [`org.apache.kafka:kafka_2.13:${version}`], {});
  const workspace = testWorkspace();
  const [zooKeeperPort, address] = [await freePort(), `${LOOPBACK}:${await freePort()}`];
  async function start(label, main, logger, readyLine, properties) {
    const file = join(workspace.dir, `${label}.properties`);
    await writeProperties(file, properties);
    const flags = ['-Xmx512m', `-Dorg.slf4j.simpleLogger.log.${logger}=info`, `-Djava.io.tmpdir=${workspace.dir}`];
    await startServer(workspace, { label, program: java, args: [...args, ...flags, main, file] }, readyLine);
  }
  const zooKeeper = 'org.apache.zookeeper.server';
  await start('ZooKeeper', `${zooKeeper}.ZooKeeperServerMain`, zooKeeper, 'binding to port', {
    dataDir: join(workspace.dir, 'zookeeper'),
    clientPortAddress: LOOPBACK,
    clientPort: zooKeeperPort,
    'admin.enableServer': false,
  });
  await start('Kafka', 'kafka.Kafka', 'kafka.server.KafkaServer', '] started', {
    'zookeeper.connect': `${LOOPBACK}:${zooKeeperPort}`,
    'log.dirs': join(workspace.dir, 'kafka'),
    listeners: `PLAINTEXT://${address}`,
    'auto.create.topics.enable': false,
    'offsets.topic.replication.factor': 1,
    'offsets.topic.num.partitions': 1,
    'group.initial.rebalance.delay.ms': 0,
    'group.min.session.timeout.ms': 1000,
    'log.cleaner.dedupe.buffer.size': 2 ** 23,
  });
  return address;
}

/** `program` is redis-server or valkey-server. It keeps nothing on disk, so a restart wipes it. */
export async function startCondaRedis(program, version) {
  const path = await fromCondaForge(program, program, [`${program}=${version}`], {}, `${program}-${version}`);
  const redis = await startRedis({ program: path, args: ['--appendonly', 'no'] });
  onTestFinished(() => redis.stop());
  return redis;
}

const NOBODY = 65_534;

/** The installed PostgreSQL, with logical replication. */
export async function startPostgres() {
  const bin = execFileSync('pg_config', ['--bindir'], { encoding: 'utf8' }).trim();
  const workspace = testWorkspace();
  const [data, port] = [join(workspace.dir, 'data'), await freePort()];
  // PostgreSQL does not run as root, which is the usual user in a container.
  const isRoot = process.getuid?.() === 0;
  if (isRoot) chownSync(workspace.dir, NOBODY, NOBODY);
  const asUser = isRoot ? ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'] : [];
  function command(label, ...rest) {
    const [program, ...args] = [...asUser, join(bin, label), '-D', data, ...rest];
    return { label, program, args };
  }
  await workspace.run(command('initdb', '--username=postgres', '--auth=trust', '--encoding=UTF8', '--no-sync'));
  const settings = ['wal_level=logical', `listen_addresses=${LOOPBACK}`, `port=${port}`, 'unix_socket_directories='];
  await startServer(workspace, command('postgres', ...settings.flatMap((each) => ['-c', each])), 'ready to accept');
  const login = ['-h', LOOPBACK, '-p', String(port), '-U', 'postgres', '-v', 'ON_ERROR_STOP=1', '-XAtq'];
  return { port, sql: (input) => execFileSync(join(bin, 'psql'), login, { input, encoding: 'utf8' }).trim() };
}
