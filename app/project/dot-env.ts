import { existsSync, fstatSync, readFileSync, statSync } from 'node:fs';
import { parseEnv } from 'node:util';
import { print, remark } from '../terminal/index.ts';

// A folder of this name is a Python environment.
const dotEnv = () => (existsSync('.env') && statSync('.env').isFile() ? statSync('.env') : undefined);

/** Variables that are already set win over the file. */
export function loadDotEnv(): void {
  if (dotEnv()) process.loadEnvFile('.env');
}

/** What .env holds so far, if that is where standard output goes. */
function appendedTo(): string {
  const [file, output] = [dotEnv(), fstatSync(1)];
  return file?.ino === output.ino && file.dev === output.dev ? readFileSync('.env', 'utf8') : '';
}

const earlierSettings = () => parseEnv(appendedTo()) as NodeJS.Dict<string>;

/** Whether printing this setting would override a value in .env, where the last line wins. */
export function wouldOverride(name: string): boolean {
  return Boolean(earlierSettings()[name]);
}

/** Prints `NAME=value` lines. Appended to .env, they leave out what it already says, and tell what they override. */
export function printSettings(settings: Record<string, string>): void {
  const earlier = earlierSettings();
  const changed = Object.keys(settings).filter((name) => settings[name] !== earlier[name]);
  if (changed.length === 0) return remark('.env already has these settings.');
  const overridden = changed.filter((name) => earlier[name]);
  // An editor may have left the last line open.
  if (/[^\n]$/.test(appendedTo())) print('');
  print(...changed.map((name) => `${name}=${settings[name]}`));
  if (overridden.length > 0) {
    remark(`The new lines of .env override its earlier ${overridden.join(' and ')}. Restart what is running.`);
  }
}
