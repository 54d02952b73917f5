import { fork, type ChildProcess } from 'node:child_process';
import { extname } from 'node:path';
import { UsageError } from '../../src/core/errors.ts';
import type { FromVersion, Session, Shown, ToVersion } from './protocol.ts';

const STOP_TIMEOUT_MS = 15_000;

/**
 * One version of the project, in a process of its own. Node cannot unload modules, and a new process also ends the
 * timers and connections that the project's files opened.
 */
export class Version {
  /** Resolves when the process has ended, with the reason unless it was told to stop. */
  readonly ended: Promise<string | undefined>;
  hasEnded = false;
  readonly #child: ChildProcess;
  #isStarted = false;
  #isStopping = false;

  constructor(env: NodeJS.ProcessEnv, onShown: (shown: Shown) => void) {
    const main = new URL(`version-main${extname(import.meta.url)}`, import.meta.url);
    const child = (this.#child = fork(main, { env, stdio: ['ignore', 'inherit', 'inherit', 'ipc'] }));
    const kill = () => child.kill('SIGKILL');
    process.once('exit', kill);
    let failure: string | undefined;
    child.on('message', (message: FromVersion) => {
      if (message.kind === 'shown') onShown(message.shown);
      if (message.kind === 'failed') failure = message.message;
    });
    // Sending to a process that has just ended fails, and its end is reported below.
    child.on('error', () => {});
    this.ended = new Promise((resolve) =>
      child.once('close', (code, signal) => {
        this.hasEnded = true;
        process.off('exit', kill);
        resolve(this.#isStopping ? undefined : (failure ?? `The project’s process ended (${signal ?? code}).`));
      }),
    );
  }

  /** Loads and checks the project's files, and gives the paths of all that were imported. */
  async load(session: Session): Promise<string[]> {
    return (await this.#ask({ kind: 'load', session }, 'loaded')).files;
  }

  /** Starts the workers and the console, and gives the console's address. */
  async start(shown: Shown): Promise<string> {
    const { url } = await this.#ask({ kind: 'start', shown }, 'running');
    this.#isStarted = true;
    return url;
  }

  /** Lets running handlers finish. A version that has not started may be stuck in a loop, so it is simply killed. */
  async stop(): Promise<void> {
    this.#isStopping = true;
    this.#child.send({ kind: 'stop' } satisfies ToVersion);
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), this.#isStarted ? STOP_TIMEOUT_MS : 0);
    await this.ended;
    clearTimeout(timer);
  }

  #ask<Kind extends FromVersion['kind']>(message: ToVersion, kind: Kind) {
    return new Promise<Extract<FromVersion, { kind: Kind }>>((resolve, reject) => {
      this.#child.on(
        'message',
        (answer: Extract<FromVersion, { kind: Kind }>) => answer.kind === kind && resolve(answer),
      );
      void this.ended.then((reason) => reject(new UsageError(reason ?? 'It was stopped.')));
      this.#child.send(message);
    });
  }
}
