import { demand } from '../options.ts';
import type { PastCall, PastCallOf, ToolShape } from './inference.ts';

/** The names that a history's type spells out. Any other name could be a typing mistake, which would match no call. */
type NamesIn<Call> = Call extends PastCall<infer Name> ? (string extends Name ? never : Name) : never;

/**
 * Picks one tool's calls from `history`, with their types. A tool's own hooks are typed before the other tools are, so
 * they may name their own tool, and must give the definition of any other.
 */
export function callsOf<Call extends PastCall, const Name extends NamesIn<Call>>(
  history: readonly Call[],
  tool: Name,
): Extract<Call, { tool: Name }>[];
export function callsOf<Tool extends ToolShape>(history: readonly PastCall[], tool: Tool): PastCallOf<Tool>[];
export function callsOf(history: readonly PastCall[], tool: string | ToolShape): PastCall[] {
  const name = typeof tool === 'string' ? tool : tool?.name;
  demand(typeof name === 'string', 'callsOf', 'give the history, and then a tool or its name.');
  return history.filter((call) => call.tool === name);
}
