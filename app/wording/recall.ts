import type { RecallReport, RecallState } from '../../src/oncall/recall-api.ts';
import { counted, figure } from './index.ts';

export const NO_CONTRACT = 'not recorded';

export const RECALL_STATES: Record<RecallState, string> = {
  recalled: 'recalled',
  ran: 'ran',
  inDoubt: 'in doubt',
  noEffect: 'ended with no effect',
  pending: 'not yet ended',
};

export const queuedText = (total: number) =>
  total === 0 ? 'No intent is queued.' : `${counted(total, 'intent')} ${total === 1 ? 'is' : 'are'} queued.`;

export function recallText(report: Pick<RecallReport, RecallState | 'total'>): string {
  if (report.total === 0) return 'No queued intent matched, so none was recalled.';
  const parts = (Object.keys(RECALL_STATES) as RecallState[])
    .filter((state) => state === 'recalled' || report[state] > 0)
    .map((state) => `${figure(report[state])} ${RECALL_STATES[state]}`);
  return `Of ${counted(report.total, 'queued intent')}: ${parts.join(', ')}.`;
}
