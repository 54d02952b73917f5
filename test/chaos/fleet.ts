import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, LOOPBACK } from '../../testing/stack/ports.ts';
import type { Launched, Workspace } from '../../testing/stack/workspace.ts';
import type { TcpProxy } from '../support/proxy.ts';
import type { Model } from './model.ts';
import type { RedisPair } from './servers.ts';

export type Role = 'decider' | 'executor';

const COMMANDS = { decider: ['run', 'pipeline.js'], executor: ['execute', 'executor.js'] } as const;
const RESTART_AFTER_MS = 500;
/** The default drain, the farewell to Kafka, and a freeze that may fall within them. */
const MOST_STOP_MS = 50_000;
const MOST_START_MS = 90_000;

export interface Worker extends Launched {
  name: string;
  role: Role;
  settings: Record<string, string>;
  redis: TcpProxy;
  url: string;
  /** It has been told to end. */
  doomed: boolean;
  hasStarted(): boolean;
}

/** A place that always has a process, as under a supervisor, until it is closed. */
interface Seat {
  role: Role;
  closed: boolean;
  worker?: Worker;
}

interface FleetOptions {
  workspace: Workspace;
  build: string;
  env: Record<string, string>;
  model: Model;
  redis: RedisPair;
}

export async function until(check: () => unknown, mostMs: number): Promise<boolean> {
  for (const deadline = Date.now() + mostMs; Date.now() < deadline; await sleep(200)) if (await check()) return true;
  return false;
}

/** What a worker's /readyz says. */
export async function readiness({ url }: Worker): Promise<{ status: number; text: string }> {
  return fetch(`${url}/readyz`, { signal: AbortSignal.timeout(3000) }).then(
    async (response) => ({ status: response.status, text: await response.text() }),
    () => ({ status: 0, text: 'no answer' }),
  );
}

/** Real `intentgate run` and `intentgate execute` processes. */
export class Fleet {
  /** The environment that the next process is started with. */
  settings: Record<string, string>;
  /** Processes that crashed, hung, or idled without saying why. */
  readonly complaints: string[] = [];
  readonly everyone: Worker[] = [];
  readonly #options: FleetOptions;
  readonly #seats = new Set<Seat>();
  #started = 0;

  constructor(options: FleetOptions) {
    this.#options = options;
    this.settings = options.env;
  }

  running(role?: Role): Worker[] {
    return this.seats(role).flatMap(({ worker }) => (worker && !worker.doomed && worker.hasStarted() ? [worker] : []));
  }

  seats(role?: Role): Seat[] {
    return [...this.#seats].filter((seat) => !role || seat.role === role);
  }

  async add(role: Role): Promise<Seat> {
    const seat: Seat = { role, closed: false };
    this.#seats.add(seat);
    void this.#supervise(seat);
    await this.filled(seat);
    return seat;
  }

  async filled(seat: Seat): Promise<void> {
    const isFilled = () => seat.closed || (seat.worker && !seat.worker.doomed && seat.worker.hasStarted());
    if (!(await until(isFilled, MOST_START_MS))) this.complaints.push(`${seat.worker?.name} did not start`);
  }

  async remove(seat: Seat): Promise<void> {
    seat.closed = true;
    this.#seats.delete(seat);
    if (seat.worker) await this.end(seat.worker, 'SIGTERM');
  }

  /** Changes settings, and restarts one after another the role's processes that lack them. */
  async roll(role: Role, changes: Record<string, string>): Promise<void> {
    const outdated = this.#change(changes, role);
    for (const worker of outdated) await this.#restart(worker);
  }

  /** The same, but all at once. */
  async replace(changes: Record<string, string>, role: Role): Promise<void> {
    await Promise.all(this.#change(changes, role).map((worker) => this.#restart(worker)));
  }

  #change(changes: Record<string, string>, role: Role): Worker[] {
    this.settings = { ...this.settings, ...changes };
    const isOutdated = ({ settings }: Worker) => Object.keys(changes).some((name) => settings[name] !== changes[name]);
    return this.everyone.filter((worker) => worker.role === role && isOutdated(worker));
  }

  async #restart(worker: Worker): Promise<void> {
    const seat = this.seats().find((each) => each.worker === worker);
    await this.end(worker, 'SIGTERM');
    if (seat) await this.filled(seat);
  }

  async end(worker: Worker, signal: 'SIGTERM' | 'SIGKILL'): Promise<void> {
    // A second SIGTERM would cut the drain short.
    if (!worker.doomed || signal === 'SIGKILL') worker.child.kill(signal);
    worker.doomed = true;
    const overdue = setTimeout(() => {
      this.complaints.push(`${worker.name} did not stop`);
      worker.child.kill('SIGKILL');
    }, MOST_STOP_MS);
    await worker.ended;
    clearTimeout(overdue);
  }

  async #supervise(seat: Seat): Promise<void> {
    while (!seat.closed) {
      const worker = await this.#launch(seat);
      if (!worker) return;
      await worker.ended;
      // A start that finds Kafka or Redis down says so and exits, which is not a crash.
      if (!worker.doomed && (worker.hasStarted() || !/^intentgate: (?!unexpected)/m.test(worker.log()))) {
        this.complaints.push(`${worker.name} crashed: ${worker.log().trim().split('\n').at(-1)}`);
      }
      worker.doomed = true;
      this.#options.redis.proxies.delete(worker.redis);
      await Promise.all([worker.redis.stop(), sleep(RESTART_AFTER_MS)]);
    }
  }

  async #launch(seat: Seat): Promise<Worker | undefined> {
    const { workspace, build, model, redis: pair } = this.#options;
    const { role } = seat;
    const name = `${role}-${this.#started++}`;
    const [redis, port, api] = await Promise.all([pair.proxy(), freePort(), role === 'decider' && model.serve(name)]);
    if (seat.closed) return undefined;
    const [command, file] = COMMANDS[role];
    const { settings } = this;
    const launched = workspace.launch({
      label: name,
      program: process.execPath,
      args: [join(build, 'dist/app/cli/main.js'), command, join(build, file)],
      env: {
        ...settings,
        ...api,
        REDIS_URL: redis.url,
        INTENTGATE_METRICS_HOST: LOOPBACK,
        INTENTGATE_METRICS_PORT: String(port),
      },
    });
    let started = false;
    const hasStarted = () => (started ||= launched.log().includes('"msg":"running"'));
    const url = `http://${LOOPBACK}:${port}`;
    seat.worker = { ...launched, name, role, settings, redis, url, doomed: false, hasStarted };
    this.everyone.push(seat.worker);
    return seat.worker;
  }
}
