import { networkCode } from '../core/errors.ts';
import type { Pipeline } from '../core/pipeline/index.ts';
import { readUrl, webhookSigner } from './webhook-signing.ts';

const TIMEOUT_MS = 10_000;

/** Posts one notification. It gives what went wrong, if anything did, and never quotes the address or the reply. */
export type NotifyTarget = (id: string, body: string, signal: AbortSignal) => Promise<string | undefined>;

/** Checks the pipeline's `notify` option. Only a decider does, so no other process needs the address or the secret. */
export function notifyTarget({ name, definition: { notify } }: Pipeline): NotifyTarget | undefined {
  if (!notify) return undefined;
  const where = `Pipeline ${name}, notify`;
  const url = readUrl(notify.url, where, 'url');
  const sign = webhookSigner(notify.secret, where);
  if (notify.consoleUrl !== undefined) readUrl(notify.consoleUrl, where, 'consoleUrl');

  return async (id, body, stopped) => {
    const headers = { 'content-type': 'application/json', ...sign(id, body) };
    const signal = AbortSignal.any([stopped, AbortSignal.timeout(TIMEOUT_MS)]);
    try {
      const response = await fetch(url, { method: 'POST', headers, body, redirect: 'manual', signal });
      await response.body?.cancel();
      return response.ok ? undefined : `HTTP ${response.status}`;
    } catch (error) {
      return networkCode(error) ?? 'no answer';
    }
  };
}
