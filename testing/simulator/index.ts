export { reply, type Reply } from './reply.ts';
export type { SimulatedRequest } from './request.ts';
export { schemaRefusal } from './schema-subset.ts';
export { startSimulator } from './server.ts';
export type { LoggedRequest, Script, Simulator, SimulatorOptions } from './types.ts';
