export type { BatchOptions, SimulatedBatch } from './batches.ts';
export { reply, type Reply } from './reply.ts';
export type { SimulatedRequest, ToolResult } from './request.ts';
export type { RateLimits } from './rate-limits.ts';
export { schemaRefusal } from './schema-subset.ts';
export { startSimulator } from './server.ts';
export type { LoggedRequest, Script, Simulator, SimulatorOptions, SimulatorStats } from './types.ts';
