import { againstDecision } from './agreement.ts';
import { blameHolds, type Blame } from './dead-letters.ts';
import { readFacts, type Evidence } from './evidence.ts';
import { leaks } from './leaks.ts';
import { withinLimits } from './limits.ts';
import { holdsAstray, lost } from './lost.ts';
import { outOfOrder } from './order.ts';
import { keptWaiting } from './others.ts';
import { repeats } from './repeats.ts';
import { effectsTwice, secondValues } from './twice.ts';
import { unchecked } from './unchecked.ts';
import { badUndos } from './undo.ts';

export type Report = ReturnType<typeof check>;
export type Violation = keyof Report['violations'];

/** `violations` must all be empty. `work` and `costs` say what was done, and what the faults cost. */
export function check(evidence: Evidence) {
  const facts = readFacts(evidence);
  const [order, repeated, second] = [outOfOrder(facts), repeats(facts), secondValues(facts)];
  const limits = withinLimits(facts);
  const blamed = blameHolds(facts, second.forgottenItems);
  const holdsFor = (blame: Blame) => blamed.get(blame) ?? [];
  const lastLoss = Math.max(...facts.harms.filter(({ what }) => what === 'redis lost').map(({ from }) => from));
  return {
    work: {
      'Source records': facts.topics.items.length,
      'Model answers': facts.paid.length,
      Intents: facts.intents.length,
      'Effects at the target': facts.effects.length,
      'Writes undone': facts.reversals.length,
      'Writes beside something stuck': facts.stalls.flatMap(({ others }) => others).length,
      'Room in the limits': limits.room,
      'Room used': limits.used,
      'Holds that the items earned': holdsFor('item').length,
      'Open holds that Redis lost or may have': facts.holds.filter(
        ({ id, raw }) => raw.at < lastLoss && !facts.verdictOn(id),
      ).length,
    },
    violations: {
      Lost: lost(facts),
      'Unchecked intents': unchecked(facts),
      'Effects twice': effectsTwice(facts),
      'Effects against the first decision': againstDecision(facts),
      'Undos lost, repeated or out of order': badUndos(facts),
      'Same id, another value': second.unexplained,
      'Repeated calls without a cause': repeated.unexplained,
      'Intents out of order': order.intents,
      'Effects out of order': order.effects,
      Leaks: leaks(facts),
      'Dead letters from an outage': holdsFor('outage').map(({ id, stage, code }) => `${id}: ${code} in the ${stage}`),
      'Others kept waiting': keptWaiting(facts),
      'Limits passed': limits.passed,
      'Limits miscounted': limits.miscounted,
      'Open holds not back': holdsAstray(facts),
      'Crashed, stuck or silent workers': facts.complaints,
    },
    costs: {
      'Writes in doubt': holdsFor('in doubt').length,
      'Holds behind a write in doubt': holdsFor('behind a doubt').length,
      'Dead letters of the bad deploy': holdsFor('bad deploy').length,
      'Second values after Redis lost data': second.forgotten.length,
      'Holds for those second values': holdsFor('second value').length,
      'Writes whose share Redis lost': holdsFor('lost share').length,
      'Repeated calls: kill -9': repeated.byCause.kill,
      'Most for one kill -9': repeated.mostForAKill,
      'Repeated calls: SIGSTOP': repeated.byCause.freeze,
      'Repeated calls: Redis out of reach': repeated.byCause['redis away'],
      'Repeated calls: Redis lost data': repeated.byCause['redis lost'],
      'Repeated calls: a change of id': repeated.byCause['new ids'],
      'Repeated calls: cut body': repeated.byCause['cut body'],
    },
  };
}
