import type { Estimate } from '../../../src/core/check/estimate.ts';
import { describeFinding, type Finding } from '../../../src/core/check/finding.ts';
import type { CheckReport } from '../../../src/core/check/index.ts';
import type { Literal } from '../../../src/core/check/literals.ts';
import { stringifyJson } from '../../../src/core/json.ts';
import { counted, dollars, figure } from '../../wording/index.ts';
import { print, printTable } from '../../terminal/index.ts';

const UNITS = { day: 86_400_000, hour: 3_600_000, minute: 60_000, second: 1000, millisecond: 1 };
const MOST_LITERALS_SHOWN = 10;

function duration(ms: number): string {
  if (ms === -1) return 'for ever';
  const [unit, length] = Object.entries(UNITS).find(([, each]) => ms % each === 0) as [string, number];
  return `for ${counted(ms / length, unit)}`;
}

/** Prints the schema text that is sent to the API, what each topic and Redis will store, and the cost. */
export function printInventory({ sent, storage, estimate }: CheckReport): void {
  print('Sent in schemas, which the API caches for 24 hours without the protection that prompts have:');
  for (const { where, literals } of sent) {
    const lines = new Map<string, Set<Literal['value']>>();
    for (const { kind, path, value } of literals) {
      const heading = `${kind === 'property' ? 'properties' : kind}${path && ` at ${path}`}`;
      lines.set(heading, (lines.get(heading) ?? new Set()).add(value));
    }
    print(`  ${where}`, ...[...lines].map(([heading, values]) => `    ${heading}: ${listed([...values])}`));
  }
  print('', 'Stored, with the retention that `intentgate setup` gives a new topic:');
  for (const { place, readable, sealed, retentionMs, except } of storage) {
    print(`  ${place}, ${duration(retentionMs)}${except ? ` (${except})` : ''}`, `    readable: ${readable}`);
    if (sealed) print(`    sealed:   ${sealed}`);
  }
  print('');
  if (estimate) printEstimate(estimate);
}

function printEstimate({ prefixTokens, itemTokens, answerTokens, turns, ways }: Estimate): void {
  const each = `${figure(itemTokens)} in and ${figure(answerTokens)} out${turns > 1 ? ` in each of ${turns} turns` : ''}`;
  print(`Estimated cost of 1,000 items, with ${figure(prefixTokens)} tokens of instructions and schemas, ${each}:`);
  printTable(ways.map(({ way, dollars: cost }) => [`  ${way}`, cost === null ? 'no known price' : dollars(cost)]));
  print('`intentgate try` measures your own tokens. Give them with --item-tokens and --answer-tokens.', '');
}

/** Prints the refusals after the notes, so that a long list cannot scroll them off the screen. */
export function printFindings({ refusals, notes }: CheckReport): void {
  for (const finding of [...notes, ...refusals]) printFinding(finding);
  if (notes.length + refusals.length > 0) print('');
  print(
    `${counted(refusals.length, 'refusal')}, ${counted(notes.length, 'note')}. ` +
      'Identifiers are found by their shape alone, so passing does not prove compliance.',
  );
}

function printFinding(finding: Finding): void {
  const { severity, literals = [] } = finding;
  print(`${severity === 'refusal' ? 'REFUSED' : 'note   '}  ${describeFinding(finding)}`);
  const more = literals.length > MOST_LITERALS_SHOWN ? ` and ${literals.length - MOST_LITERALS_SHOWN} more` : '';
  if (literals.length > 0) print(`         ${listed(literals.slice(0, MOST_LITERALS_SHOWN))}${more}`);
}

function listed(values: readonly unknown[]): string {
  return values.map((value) => stringifyJson(value)).join(', ');
}
