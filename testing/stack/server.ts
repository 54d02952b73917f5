import { sleep } from '../../src/core/waiting.ts';
import { failure, type Command, type Launched, type Workspace } from './workspace.ts';

const START_TIMEOUT_MS = 90_000;

/** A server process that can be ended and started again, on the same ports and data. */
export interface Server {
  /** Resolves once it has ended. The default, SIGKILL, is a crash; SIGTERM is a clean shutdown. */
  kill(signal?: 'SIGKILL' | 'SIGTERM'): Promise<void>;
  /** Kills it if it is running, starts it, and resolves once it serves. */
  restart(): Promise<void>;
  /** What it has printed since it last started. */
  log(): string;
}

/** Resolves once the server has logged `readyLine`. An open port is no proof, as another program might own it. */
export async function startServer(
  workspace: Workspace,
  command: Command,
  readyLine: string,
  signal?: AbortSignal,
): Promise<Server> {
  signal?.throwIfAborted();
  let current = workspace.launch(command);

  async function ready({ child, log }: Launched, abandon?: AbortSignal): Promise<void> {
    const deadline = Date.now() + START_TIMEOUT_MS;
    while (!log().includes(readyLine)) {
      await sleep(20, abandon);
      if (child.exitCode !== null || child.signalCode !== null) throw failure(`${command.label} did not start`, log());
      if (Date.now() > deadline) throw failure(`${command.label} was not ready in ${START_TIMEOUT_MS / 1000} s`, log());
    }
    // A server that was never stopped must not keep this process alive. The sweeper ends it.
    child.unref();
  }

  async function kill(how: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    current.child.ref();
    current.child.kill(how);
    await current.ended;
  }

  await ready(current, signal);
  return {
    kill,
    async restart() {
      await kill();
      current = workspace.launch(command);
      await ready(current);
    },
    log: () => current.log(),
  };
}
