import { BaseAnthropic } from '@anthropic-ai/sdk/client';
import { fetch } from 'undici';
import { BatchApi, type RequestingClient } from './batch-api.ts';
import type { ClaudeOptions } from './options.ts';
import { poolFor } from './pooled-client.ts';
import { betaHeader } from './transport.ts';

/** Uses the author's client if there is one. `check` has made sure that it has batches. */
export function batchApi(options: Pick<ClaudeOptions, 'client' | 'apiKey' | 'baseURL' | 'betas'>): BatchApi {
  const { client, apiKey, baseURL, betas } = options;
  if (client) return new BatchApi(client as unknown as RequestingClient, betaHeader(betas));
  const transport: object = { fetch, fetchOptions: { dispatcher: poolFor(baseURL ? new URL(baseURL).hostname : '') } };
  const sdk = new BaseAnthropic({ apiKey, baseURL, logLevel: 'off', openTelemetry: false, ...transport });
  return new BatchApi(sdk, betaHeader(betas));
}
