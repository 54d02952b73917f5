import { InvalidArgumentError, type Command } from 'commander';
import { stringifyJson } from '../../src/core/json.ts';
import { figure, printable } from '../wording/index.ts';

const shown = (lines: readonly string[]) => lines.map((line) => `${printable(line)}\n`).join('');

/** Prints each argument as one line. Line breaks and control characters in it are escaped. */
export function print(...lines: string[]): void {
  process.stdout.write(shown(lines));
}

/** Prints to standard error, so that remarks do not mix with the data on standard output. */
export function remark(...lines: string[]): void {
  process.stderr.write(shown(lines));
}

export function printJson(value: unknown): void {
  process.stdout.write(shown(stringifyJson(value, 2).split('\n')));
}

/** A column that holds a number is aligned to the right. */
export function printTable(rows: readonly (readonly (string | number)[])[]): void {
  const cells = rows.map((row) => row.map((cell) => (typeof cell === 'number' ? figure(cell) : printable(cell))));
  const columns = (rows[0] ?? []).map((_, column) => ({
    width: cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
    numeric: rows.some((row) => typeof row[column] === 'number'),
  }));
  for (const row of cells) {
    const padded = columns.map(({ width, numeric }, column) =>
      (row[column] ?? '')[numeric ? 'padStart' : 'padEnd'](width),
    );
    print(padded.join('  ').trimEnd());
  }
}

export function withExample(command: Command, ...examples: string[]): Command {
  return command.addHelpText('after', `\nExample:\n${examples.map((example) => `  ${example}`).join('\n')}`);
}

export function wholeNumber(least: number, most = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(
      `Give a whole number from ${least}${most < Number.MAX_SAFE_INTEGER ? ` to ${most}` : ''}.`,
    );
  };
}

/** Aborts at the first Ctrl-C or SIGTERM. A second one ends the process at once. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  let firstAt = Infinity;
  for (const name of ['SIGINT', 'SIGTERM']) {
    process.on(name, () => {
      // Under npm or npx, one Ctrl-C arrives twice in quick succession, so only a later signal counts as a second one.
      if (performance.now() - firstAt > 500) process.exit(130);
      firstAt = Math.min(firstAt, performance.now());
      controller.abort();
    });
  }
  return controller.signal;
}

export function untilAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener('abort', () => resolve())));
}
