// Managed services hide a topic's settings in ways that no broker here can, so its replies are changed on the way.
import Broker from 'kafkajs/src/broker/index.js';
import { expect, onTestFinished, test } from 'vitest';
import { reply } from '../../app/testing.ts';
import { Cluster } from '../../src/adapters/kafka/cluster.ts';
import { startRig } from '../support/rig.ts';
import { refund, ticket } from '../support/support-pipeline.ts';

const DESCRIBE_CONFIGS = 32;

function changeResults(owner, method, change) {
  const original = owner[method];
  owner[method] = async function (...args) {
    const result = await original.apply(this, args);
    change(result);
    return result;
  };
  onTestFinished(() => void (owner[method] = original));
}

function withoutValues({ resources = [] }) {
  for (const entry of resources.flatMap(({ configEntries }) => configEntries)) entry.configValue = null;
}

test.for([
  ['has no DescribeConfigs', Broker.prototype, 'apiVersions', (versions) => delete versions[DESCRIBE_CONFIGS]],
  ['names settings without their values', Cluster.prototype, 'sendToAny', withoutValues],
])('a pipeline is set up and runs, with a warning, on a service that %s', async ([, owner, method, change]) => {
  changeResults(owner, method, change);
  const rig = await startRig({ script: () => reply.decision(refund()) });
  await rig.send(ticket(1));
  await rig.run();
  await rig.waitFor('decisions');
  expect(rig.logLines.filter((line) => line.includes('does not show the settings'))).toHaveLength(2);
});
