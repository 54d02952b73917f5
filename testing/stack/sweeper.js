// Waits for its standard input to close, which happens however the parent ends, then clears one workspace: its
// processes, its containers and its folder. It is JavaScript so that Node can run it from the source tree too.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';

const dir = process.argv[2];
const name = basename(dir);

/** Process ids are reused, but only the workspace's own processes have its random name on their command line. */
function isOurs(pid) {
  try {
    const commandLine =
      process.platform === 'linux'
        ? readFileSync(`/proc/${pid}/cmdline`, 'utf8')
        : execFileSync('ps', ['-ww', '-o', 'command=', '-p', String(pid)], { encoding: 'utf8' });
    return commandLine.includes(name);
  } catch {
    return false;
  }
}

await text(process.stdin);

if (existsSync(dir)) {
  const pids = readdirSync(dir).flatMap((file) => /^(\d+)\.pid$/.exec(file)?.[1] ?? []);
  for (const pid of pids.filter(isOurs)) {
    try {
      process.kill(-Number(pid), 'SIGKILL');
    } catch {
      // It has just ended by itself.
    }
  }
  const deadline = Date.now() + 10_000;
  while (pids.some(isOurs)) {
    if (Date.now() > deadline) process.exit(1);
    await setTimeout(10);
  }

  if (existsSync(join(dir, 'compose-project'))) {
    const down = spawnSync('docker', ['compose', '--project-name', name, 'down', '--volumes', '--timeout', '0']);
    // The folder stays, so that a later sweep can try again.
    if (down.status !== 0) process.exit(1);
  }
  rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
}
