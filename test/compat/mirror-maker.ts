import { join } from 'node:path';
import { expect } from 'vitest';
import { writeProperties } from '../../testing/stack/kafka.ts';
import { freePort, LOOPBACK } from '../../testing/stack/ports.ts';
import { findJars } from '../../testing/stack/programs.ts';
import { startServer } from '../../testing/stack/server.ts';
import { until } from '../support/rig.ts';

export const VERSION = '4.1.0';
const BYTES = 'org.apache.kafka.connect.converters.ByteArrayConverter';

/**
 * MirrorMaker 2's connectors in a Connect worker, copying from the cluster `primary`. A test gives each topic a
 * connector of its own, and pauses it to make the mirror fall behind on that topic alone.
 */
export async function startMirrorMaker(workspace, from, to) {
  const artifacts = ['connect-mirror', 'connect-runtime'].map((name) => `org.apache.kafka:${name}:${VERSION}`);
  const { java, args } = await findJars(`MirrorMaker ${VERSION}`, artifacts, {});
  const [file, url] = [join(workspace.dir, 'connect.properties'), `http://${LOOPBACK}:${await freePort()}`];
  await writeProperties(file, {
    'bootstrap.servers': to,
    listeners: url,
    'key.converter': BYTES,
    'value.converter': BYTES,
    'header.converter': BYTES,
    'offset.storage.file.filename': join(workspace.dir, 'offsets'),
    'offset.flush.interval.ms': 1000,
    'plugin.discovery': 'service_load',
  });
  const logger = '-Dorg.slf4j.simpleLogger.log.org.apache.kafka.connect.runtime.Connect=info';
  const main = 'org.apache.kafka.connect.cli.ConnectStandalone';
  const flags = ['-Xmx1g', logger, `-Djava.io.tmpdir=${workspace.dir}`];
  const command = { label: 'MirrorMaker', program: java, args: [...args, ...flags, main, file] };
  await startServer(workspace, command, 'Kafka Connect started');

  async function call(method, path, body?) {
    const request = { method, headers: { 'content-type': 'application/json' }, body: body && JSON.stringify(body) };
    const response = await fetch(`${url}/connectors/${path}`, request);
    const text = await response.text();
    expect(response.ok, text).toBe(true);
    return text && JSON.parse(text);
  }
  const inState = (name, state) =>
    until(async () => expect((await call('GET', `${name}/status`)).tasks).toMatchObject([{ state }]));
  const add = (name, connector, config) =>
    call('PUT', `${name}/config`, {
      'connector.class': `org.apache.kafka.connect.mirror.${connector}`,
      'source.cluster.alias': 'primary',
      'target.cluster.alias': 'second',
      'source.cluster.bootstrap.servers': from,
      'target.cluster.bootstrap.servers': to,
      'replication.factor': 1,
      'offset-syncs.topic.replication.factor': 1,
      'checkpoints.topic.replication.factor': 1,
      'sync.topic.acls.enabled': false,
      ...config,
    });

  return {
    async copyTopic(topic) {
      await add(topic, 'MirrorSourceConnector', { topics: topic, 'offset.lag.max': 0 });
      await inState(topic, 'RUNNING');
    },
    /** Commits translated offsets on the second cluster, for the groups and topics whose names begin with this. */
    copyOffsets: (name) =>
      add(name, 'MirrorCheckpointConnector', {
        topics: `${name}.*`,
        groups: `${name}.*`,
        'sync.group.offsets.enabled': true,
        'sync.group.offsets.interval.seconds': 1,
        'emit.checkpoints.interval.seconds': 1,
        'refresh.groups.interval.seconds': 2,
      }),
    async pause(name) {
      await call('PUT', `${name}/pause`);
      await inState(name, 'PAUSED');
    },
    remove: (name) => call('DELETE', name),
  };
}
