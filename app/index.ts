export { FormatRegistry, Type, type Static } from '@sinclair/typebox';
export { decisionsOf, verifier, type DecisionRecord, type VerifiedRecord } from '../producers/subscriber.ts';
export type { Decision, Hold, Intent, Principal, Result, Verdict } from '../schemas/index.ts';
export { debezium, type Change, type DebeziumOptions } from '../src/adapters/sources/debezium.ts';
export { schemaRegistry, type SchemaRegistryOptions } from '../src/adapters/sources/schema-registry.ts';
export type { OutcomeEvent } from '../src/adapters/telemetry/index.ts';
export { webhook, type WebhookOptions } from '../src/adapters/webhook.ts';
export { ToolError, Unavailable } from '../src/core/errors.ts';
export { defineExecutor, type Executor, type Handler } from '../src/core/execute/definition.ts';
export { parseJsonBytes } from '../src/core/json.ts';
// A project that emits declarations must be able to name every part of a pipeline's type.
export type { DecodeRecord, Source, SourceRecord, ToolDefinition } from '../src/core/pipeline/definition.ts';
export { definePipeline, type Pipeline } from '../src/core/pipeline/index.ts';
export { callsOf } from '../src/core/pipeline/history.ts';
export type { PastCall } from '../src/core/pipeline/inference.ts';
export { fromMcp, type McpTool } from '../src/core/pipeline/mcp.ts';
export type { Desk, Operator } from '../src/oncall/api.ts';
export type { Published, PublishOptions } from './publish.ts';
export type { Running, RunOptions } from './run.ts';

// Every pipeline file imports this module, so the clients are loaded only when they are used.
export const run: typeof import('./run.ts').run = async (...args) => (await import('./run.ts')).run(...args);
export const execute: typeof import('./run.ts').execute = async (...args) =>
  (await import('./run.ts')).execute(...args);
export const setup: typeof import('./setup.ts').setup = async (...args) => (await import('./setup.ts')).setup(...args);
export const openDesk: typeof import('./desk.ts').openDesk = async (...args) =>
  (await import('./desk.ts')).openDesk(...args);
export const publish: typeof import('./publish.ts').publish = async (...args) =>
  (await import('./publish.ts')).publish(...args);
