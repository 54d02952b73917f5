import { InvalidArgumentError, Option, type Command } from 'commander';

function timeZone(name: string): string {
  try {
    // Node reads abbreviations such as BST and CST as one zone, and it is often not the one that was meant.
    if (/\/|^(utc|gmt)$/i.test(name))
      return new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions().timeZone;
  } catch {
    // Reported below.
  }
  throw new InvalidArgumentError('Give UTC, or a name such as Europe/Paris.');
}

/** Adds the options of every command that reads a file of items. */
export function addTableOptions(command: Command): void {
  command
    .optionsGroup('For a table that is ambiguous:')
    .addOption(new Option('--decimal <mark>', 'for cells such as 1.234 and 1,234').choices(['.', ',']))
    .addOption(new Option('--date-order <order>', 'for cells such as 04/03/2026').choices(['dmy', 'mdy', 'ymd']))
    .option('--time-zone <zone>', 'of times that name none, such as UTC or Europe/Paris', timeZone)
    .addOption(
      new Option('--quotes <role>', 'whether a quote at a cell’s start is text, or encloses it').choices([
        'text',
        'enclose',
      ]),
    );
}

/** For an option that may be repeated. */
export const collect = (value: string, earlier?: string[]) => [...(earlier ?? []), value];

/** For an option that a person might expect to be repeatable. Commander would keep the last value and drop the rest. */
export const once = (mend: string) => (value: string, earlier?: string) => {
  if (earlier === undefined) return value;
  throw new InvalidArgumentError(`It can be given only once. ${mend}`);
};
