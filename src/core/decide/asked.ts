import { hash } from 'node:crypto';
import { canonicalJson, stringifyJson } from '../json.ts';
import { cached } from '../lazy.ts';
import type { Answer, Asked, Question, RequestPrefix } from '../model.ts';
import type { Pipeline } from '../pipeline/index.ts';
import { askingPart } from '../pipeline/request.ts';

const prefixHashes = new WeakMap<RequestPrefix, string>();

export const shortHash = (text: string): string => hash('sha256', text, 'base64url').slice(0, 22);

/** Identifies a request. The hash is not keyed, so it may be stored only where it is sealed. */
export function identify(pipeline: Pipeline, { messages, maxTokens, escalated, layout }: Question): Asked {
  // A fallback answers the same request as the model that it stands in for, so it has no part in the hash.
  const prefix = ((escalated && pipeline.models.escalate) || pipeline.models.model).prefix();
  const start = cached(prefixHashes, prefix, () => shortHash(canonicalJson(askingPart(prefix))));
  return { contract: pipeline.contract(), hash: shortHash(`${start}${maxTokens}${stringifyJson(messages)}`), layout };
}

/** Whether the answer was given to this request. One that does not say was journaled by version 0.1.0, and is used. */
export function isAnswerTo({ asked: earlier }: Answer, asked: Asked): boolean {
  if (earlier === undefined || earlier.hash === asked.hash) return true;
  // A duplicate with its fields in another order gives another prompt, but it is the same item and is paid for once.
  const isOtherCopy = earlier.layout && asked.layout && earlier.layout !== asked.layout;
  return Boolean(isOtherCopy) && earlier.contract === asked.contract;
}
