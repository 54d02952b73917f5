import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { testKeys } from '../../app/testing.ts';
import { acceptsConnections } from '../../testing/stack/ports.ts';
import { startCommand, uniqueName, until } from '../support/rig.ts';

const ARGUMENTS = 'dev pipeline.ts executor.ts --items items.jsonl --simulate model.ts'.split(' ');

/** Runs `dev` on a copy of the project that `init` writes. */
function startDev(flags, prepare) {
  const cwd = mkdtempSync(join(tmpdir(), 'intentgate-dev-'));
  cpSync(new URL('../../examples/starter', import.meta.url), cwd, { recursive: true });
  const edit = (name, from, to) =>
    writeFileSync(join(cwd, name), readFileSync(join(cwd, name), 'utf8').replace(from, to));
  const env = prepare({ cwd, edit });
  const { child, output, finished } = startCommand([...ARGUMENTS, ...flags], { cwd, env });
  onTestFinished(async () => {
    child.kill();
    await finished;
    rmSync(cwd, { recursive: true });
  });
  const shows = (stream, pattern) =>
    until(() => (expect(output[stream]).toMatch(pattern), pattern.exec(output[stream])));
  return { child, output, finished, edit, shows };
}

const isOpen = (port) => acceptsConnections('127.0.0.1', Number(port));

test('dev shows each outcome once, outlives a syntax error, reloads, and ends with its parent', async () => {
  const name = uniqueName();
  const { child, output, finished, edit, shows } = startDev(['--external'], (project) => {
    project.edit('pipeline.ts', /'refunds(\.items)?',/g, `'${name}$1',`);
    // The simulator must answer, though the pipeline has a client of its own.
    project.edit('pipeline.ts', 'mode:', 'client: { messages: { create: () => process.exit(9) } } as never, mode:');
    return { INTENTGATE_KEYS: testKeys() };
  });
  const [, url, port] = await shows('stdout', /Console: (http:\/\/127\.0\.0\.1:(\d+)\/)#token=/);
  await shows('stdout', /done +T1 +refund_order +\{"refund_id"/);
  await shows('stdout', /to approve +\{"ticket_id":"T3".*needs_approval/);
  await shows('stdout', /dead letter +\{"ticket_id":"T6".*rule_failed/);

  edit('executor.ts', 'run: (', 'run: ((');
  await shows('stderr', /Cannot load executor\.ts.*\nThe previous version is still running/);
  expect((await fetch(url)).status).toBe(200);

  edit('items.jsonl', /^/, '{"ticket_id":"T7","order_id":"A7","paid_cents":700,"text":"In pieces."}\n');
  edit('executor.ts', /run: \(\((.*)\{\n/, "run: ($1{ throw new Error('no such card');\n");
  await shows('stdout', /in doubt +T7/);
  await shows('stdout', /duplicate +\d items? that had been sent before/);
  expect(output.stderr).toContain('refund_order.run threw Error: no such card');
  expect(output.stdout.match(/done +T1/g)).toHaveLength(1);
  expect((await fetch(url)).status).toBe(200);

  child.kill('SIGKILL');
  await finished;
  expect(await isOpen(port)).toBe(false);
});

test('dev uses servers of its own whatever .env says, and Ctrl-C leaves nothing', async () => {
  const { child, finished, shows } = startDev(['--no-docker'], ({ cwd }) => {
    writeFileSync(join(cwd, '.env'), 'KAFKA_TLS=true\n');
    return {};
  });
  const [, file] = await shows('stderr', /first run: \. (\S+)/);
  const [, port] = await shows('stdout', /Console: http:\/\/127\.0\.0\.1:(\d+)/);
  await shows('stdout', /done +T1/);
  const exported = readFileSync(file, 'utf8');
  expect(exported).toContain("export KAFKA_TLS=''\n");
  expect(exported).not.toContain(process.env.KAFKA_BROKERS);
  const ports = [port, ...exported.match(/(?<=127\.0\.0\.1:)\d+/g)];

  child.kill('SIGINT');
  expect((await finished).code).toBe(0);
  expect(await Promise.all(ports.map(isOpen))).toEqual([false, false, false]);
  expect(() => readFileSync(file)).toThrow('ENOENT');
});
