import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseEnv } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createProgram } from '../../app/cli/program.ts';
import { freePort } from '../../testing/stack/index.ts';
import { CLI, command, startRig, uniqueName } from '../support/rig.ts';

const FILE = resolve('test/fixtures/support.ts');

const withDescendants = (parent) => [parent, ...parent.commands.flatMap(withDescendants)];
const pathOf = (each) => (each.parent ? `${pathOf(each.parent)} ${each.name()}` : each.name());
const PATHS = withDescendants(createProgram()).map(pathOf);

/** Parses a command line as the real command does, and gives the command that would have run. */
async function parse(words) {
  const program = createProgram();
  const parsed = { ran: undefined, printed: '' };
  for (const each of withDescendants(program)) {
    const write = (text) => void (parsed.printed += text);
    each.exitOverride().configureOutput({ writeOut: write, writeErr: write });
    if (each.commands.length === 0) each.action(() => void (parsed.ran = pathOf(each)));
  }
  const code = await program.parseAsync(words.slice(1), { from: 'user' }).then(
    () => 0,
    ({ exitCode }) => exitCode,
  );
  return { ...parsed, code };
}

function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), 'intentgate-help-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

/** The words of each intentgate command in some lines of shell. */
const commandLines = (text) =>
  [...text.matchAll(/(?:^ *|npx |&& |\| )(intentgate [^|>#&\n]*)/gm)].map(([, line]) => line.match(/"[^"]*"|\S+/g));

async function expectOneLine(args, options, cause) {
  const { code, stdout, stderr } = await command(args, options);
  expect
    .soft({ code, stdout, stderr }, args.join(' '))
    .toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(/^intentgate: [^\n]+\n$/) });
  expect.soft(stderr, args.join(' ')).toMatch(cause);
}

test.for(PATHS)('%s has examples that it accepts, and names a mistyped option', async (path) => {
  const { printed, code } = await parse([...path.split(' '), '--help']);
  const examples = commandLines(printed.split('\nExample:\n')[1] ?? '');
  expect([code, examples.length > 0]).toEqual([0, true]);
  for (const words of examples) {
    expect(await parse(words)).toEqual({ code: 0, printed: '', ran: expect.stringContaining(path) });
    const mistyped = await parse([...words, '--hlep']);
    expect(mistyped).toEqual({
      code: 1,
      printed: expect.stringMatching(/^intentgate: unknown option '--hlep'.*--help\)\n$/),
    });
  }
});

test('the commands in the manual and in the steps that init prints are accepted', async () => {
  const manual = readFileSync('docs/developing.md', 'utf8')
    .match(/^npx .*/gm)
    .join('\n');
  for (const text of [manual, (await command(['init'], { cwd: folderWith({}) })).stdout]) {
    expect(commandLines(text).length).toBeGreaterThan(1);
    for (const words of commandLines(text)) expect(await parse(words), words.join(' ')).toMatchObject({ code: 0 });
  }
});

describe('one line names the cause and the mend of', () => {
  // One command for each way of loading a file and connecting. operator.test.ts covers `run`.
  const CONNECTING = [['status'], ['rebuild'], ['dlq', 'list'], ['console', '--port', '0']];

  test('a mistyped command', async () => {
    await expectOneLine(['stauts'], {}, /unknown command.*status/);
    await expectOneLine(['dlq', 'lst'], {}, /unknown command.*list/);
  });

  test('a file that is not a pipeline', async () => {
    const cwd = folderWith({ 'broken.ts': 'export default {', 'needy.ts': "import 'absent';", 'items.jsonl': '{}' });
    await expectOneLine(['check', '.'], { cwd }, /is a folder. Give the path of a pipeline/);
    await expectOneLine(['status', 'broken.ts'], { cwd }, /Cannot load broken.ts.*broken.ts:1:\d+.*mend/);
    await expectOneLine(['asyncapi', 'needy.ts'], { cwd }, /'absent'.*install/);
    await expectOneLine(['publish', 'items.jsonl', FILE], { cwd }, /not TypeScript or JavaScript. Give/);
    await expectOneLine(['simulate', 'nowhere.ts'], { cwd }, /no file nowhere.ts. Give the path of a script/);
  });

  test('no broker, and no topics', async () => {
    const { env } = await startRig();
    const closed = { env: { ...env, KAFKA_BROKERS: `127.0.0.1:${await freePort()}` } };
    const unknown = { env: { ...env, PIPELINE_NAME: uniqueName() } };
    const input = '{"ticket_id":"T1","order_id":"A1","text":"Hello"}';
    await Promise.all(
      [['setup'], ['publish'], ...CONNECTING].map((args) =>
        expectOneLine([...args, FILE], { ...closed, input }, /KAFKA_BROKERS/),
      ),
    );
    for (const args of [['publish'], ...CONNECTING])
      await expectOneLine([...args, FILE], { ...unknown, input }, /no topic.*intentgate setup/);
  });

  test('a port in use', async () => {
    const { env } = await startRig();
    const server = createServer().listen(0, '127.0.0.1');
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    for (const args of [['simulate'], ['console', FILE], ['run', FILE]]) {
      await expectOneLine(
        [...args, '--port', String(server.address().port)],
        { env },
        /EADDRINUSE.*(another|its own --port)/,
      );
    }
  });
});

describe('appending to .env', () => {
  function project(text) {
    const cwd = folderWith({ '.env': text });
    function append(...args) {
      const file = openSync(join(cwd, '.env'), 'a');
      // With both servers given, `stack up` starts nothing and prints their settings.
      const env = { ...process.env, XDG_CACHE_HOME: cwd };
      const ended = spawnSync(process.execPath, [CLI, ...args], {
        cwd,
        env,
        stdio: ['ignore', file, 'pipe'],
        encoding: 'utf8',
      });
      closeSync(file);
      return ended;
    }
    return { append, read: () => readFileSync(join(cwd, '.env'), 'utf8') };
  }

  test('keeps an open last line apart, and never replaces the keys by accident', () => {
    const { append, read } = project('MINE=1');
    append('keygen');
    const first = read();
    expect(parseEnv(first)).toEqual({ MINE: '1', INTENTGATE_KEYS: expect.any(String) });
    expect(append('keygen')).toMatchObject({ status: 1, stderr: expect.stringMatching(/already has.*--rotate/) });
    expect(read()).toBe(first);
    expect(append('keygen', '--rotate').status).toBe(0);
    expect(parseEnv(read()).INTENTGATE_KEYS.length).toBeGreaterThan(parseEnv(first).INTENTGATE_KEYS.length);
  });

  test('says what it overrides, and repeats nothing', () => {
    const { append, read } = project('KAFKA_BROKERS=127.0.0.1:1\n');
    expect(append('stack', 'up').stderr).toMatch(/override its earlier KAFKA_BROKERS\./);
    const first = read();
    expect(parseEnv(first).KAFKA_BROKERS).toBe(process.env.KAFKA_BROKERS);
    expect([append('stack', 'up').status, read()]).toEqual([0, first]);
  });
});
