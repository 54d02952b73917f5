import type { BatchStatus } from '../batch-status.ts';
import { counted, dollars, duration, figure } from './index.ts';

/** The rows of `status` that describe batches, each with its heading. */
export function batchRows({ running, requests, oldestAgeMs, reserved, realTime, today }: BatchStatus): string[][] {
  const estimate = reserved > 0 ? `; about ${dollars(reserved)} reserved` : '';
  const now =
    oldestAgeMs === null
      ? 'none running'
      : `${figure(running)} running with ${counted(requests, 'request')}, the oldest for ${duration(oldestAgeMs)}${estimate}`;
  const cost =
    today.dollars > 0 && ` for ${dollars(today.dollars)}, against ${dollars(today.realTimeDollars)} in real time`;
  const ended = [
    `${counted(today.answers, 'answer')}${cost || ''}`,
    today.unanswered > 0 && `${counted(today.unanswered, 'request')} unanswered`,
    today.inDoubt > 0 && `${figure(today.inDoubt)} in doubt`,
  ];
  return [
    ['Batches', now],
    ...realTime.map((why) => ['', `IN REAL TIME. ${why}`]),
    ['Batches today', ended.filter(Boolean).join('; ')],
  ];
}
