import { existsSync, fstatSync, readFileSync, statSync } from 'node:fs';
import { UsageError } from '../../src/core/errors.ts';
import { lazy } from '../../src/core/lazy.ts';
import { print, remark } from '../terminal/index.ts';
import { readSettings } from './dot-env-syntax.ts';

/** A fault in one of our own settings stops the command. Other programs may share the file, so theirs only warn. */
const OUR_SETTING = /KAFKA_|REDIS_|INTENTGATE_|ANTHROPIC_|_PROXY|\0/i;

// A Python virtual environment is often a folder named .env.
const dotEnv = () => (existsSync('.env') && !statSync('.env').isDirectory() ? statSync('.env') : undefined);

function readDotEnv(): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync('.env'));
  } catch (error) {
    if (error instanceof TypeError) throw new UsageError('.env is not UTF-8 text. Save it as UTF-8.');
    throw new UsageError(`Cannot read .env (${(error as NodeJS.ErrnoException).code}). Check its permissions.`);
  }
}

/** Loads .env if there is one. A variable that is already set keeps its value. */
export const loadDotEnv = lazy((): void => {
  if (!dotEnv()) return;
  const { settings, faults } = readSettings(readDotEnv());
  const messages = faults.map(({ line, problem }) => `.env, line ${line}: ${problem}.`);
  if (faults.some(({ text }) => OUR_SETTING.test(text))) throw new UsageError(messages.join('\n'));
  remark(...messages);
  for (const [name, value] of Object.entries(settings)) process.env[name] ??= value;
});

/** Returns the text of .env if standard output is redirected to that file, and an empty string otherwise. */
function appendedTo(): string {
  const [file, output] = [dotEnv(), fstatSync(1)];
  return file?.ino === output.ino && file.dev === output.dev ? readDotEnv() : '';
}

const earlierSettings = () => readSettings(appendedTo()).settings;

/** Whether printing this setting would override a value in .env, where the last line wins. */
export function wouldOverride(name: string): boolean {
  return Boolean(earlierSettings()[name]);
}

/**
 * Prints `NAME=value` lines. If the output is redirected to the end of .env, it leaves out the settings that the file
 * already has, and warns about those that it gives another value.
 */
export function printSettings(settings: Record<string, string>): void {
  const earlier = earlierSettings();
  const changed = Object.keys(settings).filter((name) => settings[name] !== earlier[name]);
  if (changed.length === 0) return remark('.env already has these settings.');
  const overridden = changed.filter((name) => earlier[name]);
  // If the file does not end with a line break, the first new setting would join its last line.
  if (/[^\n]$/.test(appendedTo())) print('');
  print(...changed.map((name) => `${name}=${settings[name]}`));
  if (overridden.length > 0) {
    remark(`The new lines of .env override its earlier ${overridden.join(' and ')}. Restart what is running.`);
  }
}
