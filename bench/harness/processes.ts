import { spawn, type ChildProcess, type StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

export type Command = [program: string, ...args: string[]];

/** A file of the compiled copy that is running, by its path from the project's root. */
export const compiled = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export const intentgate = (...args: string[]): Command => [process.execPath, compiled('app/cli/main.js'), ...args];

const living = new Set<ChildProcess>();
process.on('exit', () => living.forEach((child) => child.kill('SIGKILL')));
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(130));

/** Starts a child process, and ends it when this process exits if it is still running. */
export function launch([program, ...args]: Command, env: NodeJS.ProcessEnv, stdio: StdioOptions): ChildProcess {
  const child = spawn(program, args, { env, stdio });
  living.add(child);
  return child.once('exit', () => living.delete(child));
}

export const isRunning = (child: ChildProcess) => living.has(child);

export async function end(child: ChildProcess, signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
  if (isRunning(child) && child.kill(signal)) await once(child, 'exit');
}

/** Sums the CPU time of every thread. /proc's `stat` file is avoided, as its 10 ms units are too coarse when idle. */
export function cpuSeconds({ pid }: ChildProcess): number {
  const nanoseconds = (task: string) => Number.parseInt(readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'utf8'));
  return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + nanoseconds(task), 0) / 1e9;
}

/** Returns the process's peak resident memory, in millions of bytes. */
export function peakMegabytes({ pid }: ChildProcess): number {
  return (Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) * 1024) / 1e6;
}
