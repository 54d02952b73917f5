import type { Pipeline } from '../../src/core/pipeline/index.ts';
import type { Connected } from '../connect.ts';
import type { ConnectOptions } from '../settings.ts';
import type { Desk } from './api.ts';

export * from './api.ts';
export { adviceFor } from './advice.ts';
export { DeskError } from './refusals.ts';

/** Connects to the pipeline's Kafka and Redis. `runtime` is that connection, for callers that read more from it. */
export declare function openDesk(pipeline: Pipeline, options?: ConnectOptions): Promise<Desk & { runtime: Connected }>;
