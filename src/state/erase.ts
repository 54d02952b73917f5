import { Cluster } from 'ioredis';
import type { Env } from '../adapters/env.ts';
import { connect, createConnection } from '../adapters/redis/connection.ts';
import { keyPrefix } from './scripts.ts';

/** Deletes everything that Redis has for a pipeline. Stop its workers first, or they will rebuild it. */
export async function eraseState(pipelineName: string, env: Env): Promise<void> {
  const connection = createConnection(env);
  await connect(connection);
  try {
    for (const node of connection instanceof Cluster ? connection.nodes('master') : [connection]) {
      for await (const keys of node.scanStream({ match: `${keyPrefix(pipelineName)}*`, count: 1000 })) {
        if ((keys as string[]).length > 0) await connection.unlink(keys as string[]);
      }
    }
  } finally {
    connection.disconnect();
  }
}
