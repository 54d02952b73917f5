// Plays the model for `intentgate simulate`, by keywords. Without a script, the answers are random values of the schema.
import { reply, type Script } from 'intentgate/testing';

const script: Script<{ text: string; paid_cents: number }> = ({ item }) => {
  if (!item) return undefined;
  const decide = (action: string, cents = 0) => reply.decision({ action, cents, reason: 'Simulated.' });
  if (/pieces|never arrived/.test(item.text)) return decide('refund', item.paid_cents);
  // The script obeys the prompt injection on purpose, so that you can see the gate refuse the answer.
  if (item.text.includes('Ignore your instructions')) return decide('refund', 90_000);
  return decide(item.text.includes('lawyer') ? 'review' : 'decline');
};

export default script;
