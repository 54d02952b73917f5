import { spawn, type ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { UsageError } from '../../src/core/errors.ts';
import { unlessAborted } from '../../src/core/waiting.ts';

const SWEEPER = fileURLToPath(new URL('sweeper.js', import.meta.url));

export interface StartOptions {
  /** Gets one line for each step that takes a while. */
  onProgress?: (message: string) => void;
  /** Aborts the start. It has no effect on servers that have already started. */
  signal?: AbortSignal;
}

export interface Command {
  /** Names the process in errors, and its log file. */
  label: string;
  program: string;
  /** One argument must contain the workspace's name, because the sweeper recognises the process by it. */
  args: string[];
  env?: Record<string, string>;
}

export interface Launched {
  child: ChildProcess;
  /** Resolves to whether the process exited with code 0. */
  ended: Promise<boolean>;
  log: () => string;
}

/**
 * A temporary folder and the processes that use it. A separate process, the sweeper, removes both when this process
 * ends, even by SIGKILL. So no signal handler is needed here, and the program's own handlers can still use the servers
 * while they shut down.
 */
export class Workspace {
  readonly name = `intentgate-${randomBytes(8).toString('hex')}`;
  readonly dir: string;
  readonly #sweeper: ChildProcess;
  readonly #running = new Set<Launched>();
  #cleared: Promise<void> | undefined;

  constructor(parent = tmpdir()) {
    this.dir = resolve(parent, this.name);
    mkdirSync(this.dir, { recursive: true, mode: 0o700 });
    this.#sweeper = startSweeper(this.dir);
  }

  /** Starts a process in its own process group, so that Ctrl-C in the terminal does not reach it. */
  launch({ label, program, args, env }: Command): Launched {
    if (this.#cleared) throw new Error(`Cannot start ${label}: it has been stopped for good.`);
    const logFile = join(this.dir, `${label}.log`);
    const output = openSync(logFile, 'w');
    const child = spawn(program, args, {
      env: { ...process.env, ...env },
      stdio: ['ignore', output, output],
      detached: true,
      windowsHide: true,
    });
    closeSync(output);
    if (child.pid) writeFileSync(join(this.dir, `${child.pid}.pid`), '');
    const ended = new Promise<boolean>((settle) => {
      child.once('exit', (code) => settle(code === 0));
      child.once('error', (error) => {
        writeFileSync(logFile, error.message);
        settle(false);
      });
    }).finally(() => this.#running.delete(launched));
    const launched = { child, ended, log: () => readFileSync(logFile, 'utf8') };
    this.#running.add(launched);
    return launched;
  }

  /** Runs a process, and throws if it fails. */
  async run(command: Command, signal: AbortSignal = new AbortController().signal): Promise<void> {
    signal.throwIfAborted();
    const launched = this.launch(command);
    if (!(await unlessAborted(launched.ended, signal))) throw failure(`${command.label} failed`, launched.log());
  }

  async clearOnFailure<T>(start: () => Promise<T>): Promise<T> {
    try {
      return await start();
    } catch (error) {
      // Why the start failed matters more than a failure to clear up after it.
      await this.clear().catch(() => {});
      throw error;
    }
  }

  /** Ends the processes and removes the folder. */
  clear(): Promise<void> {
    return (this.#cleared ??= (async () => {
      for (const { child } of this.#running) child.ref();
      await finishSweep(this.#sweeper, this.dir);
      await Promise.all([...this.#running].map(({ ended }) => ended));
    })());
  }

  /** Lets the folder and its processes outlive this process. `sweep` clears them later. */
  keep(): void {
    this.#sweeper.kill('SIGKILL');
  }
}

/** Clears a workspace that was kept. */
export function sweep(dir: string): Promise<void> {
  return finishSweep(startSweeper(dir), dir);
}

function startSweeper(dir: string): ChildProcess {
  const sweeper = spawn(process.execPath, [SWEEPER, dir], {
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
    windowsHide: true,
  });
  sweeper.unref();
  return sweeper;
}

async function finishSweep(sweeper: ChildProcess, dir: string): Promise<void> {
  // A sweeper that has already ended or been killed cannot do the work, so start a new one.
  if (sweeper.exitCode !== null || sweeper.signalCode !== null || sweeper.killed) return sweep(dir);
  sweeper.ref();
  sweeper.stdin?.end();
  const [code] = await once(sweeper, 'exit');
  if (code !== 0) {
    throw new UsageError(
      `Could not clear ${dir}. End the processes or containers named ${basename(dir)}, then remove it.`,
    );
  }
}

/** An error that quotes the line of a process's log that most likely says why. The whole log is its cause. */
export function failure(what: string, log: string): UsageError {
  const lines = log.split('\n').filter((line) => /^\S/.test(line));
  const why =
    lines.findLast((line) => line.startsWith('Caused by')) ??
    lines.find((line) => /Exception: |^\[ERROR\].*[^:]$/.test(line)) ??
    lines.slice(-2).join(' ');
  return new UsageError(`${what}: ${why.slice(0, 600) || 'it printed nothing'}`, { cause: log });
}
