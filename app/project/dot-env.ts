import { existsSync, fstatSync, readFileSync, statSync } from 'node:fs';
import { parseEnv } from 'node:util';
import { print, remark } from '../terminal/index.ts';

// A Python virtual environment is often a folder named .env, so only a file counts.
const dotEnv = () => (existsSync('.env') && statSync('.env').isFile() ? statSync('.env') : undefined);

/** Loads .env if there is one. A variable that is already set keeps its value. */
export function loadDotEnv(): void {
  if (dotEnv()) process.loadEnvFile('.env');
}

/** Returns the text of .env if standard output is redirected to that file, and an empty string otherwise. */
function appendedTo(): string {
  const [file, output] = [dotEnv(), fstatSync(1)];
  return file?.ino === output.ino && file.dev === output.dev ? readFileSync('.env', 'utf8') : '';
}

const earlierSettings = () => parseEnv(appendedTo()) as NodeJS.Dict<string>;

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
