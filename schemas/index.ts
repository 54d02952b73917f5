import type { Static } from '@sinclair/typebox';
import { Decision } from './decision.ts';
import { DigestBatch } from './digests.ts';
import { Hold } from './hold.ts';
import { Intent } from './intent.ts';
import { Result } from './result.ts';
import { Notice, Verdict } from './verdict.ts';

export * from './codes.ts';
export { Approval, Effect, FailedAttempt, Lane, Origin, Principal, Stage, Tally, Usage } from './common.ts';
export { Issue } from './issue.ts';
export { Status } from './result.ts';
export { Resolution } from './verdict.ts';
export { Decision, DigestBatch, Hold, Intent, Notice, Result, Verdict };

export const RECORD_SCHEMAS = {
  intent: Intent,
  result: Result,
  decision: Decision,
  hold: Hold,
  verdict: Verdict,
  notice: Notice,
  digest: DigestBatch,
};

export type RecordKind = keyof typeof RECORD_SCHEMAS;
export type RecordOf<Kind extends RecordKind> = Static<(typeof RECORD_SCHEMAS)[Kind]>;
