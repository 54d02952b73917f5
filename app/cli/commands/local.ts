import type { Command } from 'commander';
import { printSettings } from '../../project/dot-env.ts';
import { loadScript } from '../../project/load.ts';
import { projectRoot } from '../../project/root.ts';
import { interruption, remark, untilAborted, wholeNumber, withExample } from '../../terminal/index.ts';

export function addLocalCommands(program: Command): void {
  const stack = withExample(program.command('stack'), 'intentgate stack up >> .env').description(
    'start or stop a local Kafka and Redis',
  );

  withExample(stack.command('up'), 'intentgate stack up >> .env')
    .summary('start them, and print their settings')
    .description(
      'Starts this project’s Kafka and Redis on loopback, and returns once they answer. They run until `stack down`.',
    )
    .option('--no-docker', 'start plain processes even if a Docker engine answers')
    .action(async ({ docker }: { docker: boolean }) => {
      const { stackUp } = await import('../../../testing/stack/index.ts');
      printSettings(
        (await stackUp({ project: projectRoot(), docker, onProgress: remark, signal: interruption() })).env,
      );
    });

  withExample(stack.command('down'), 'intentgate stack down')
    .description('stop what `stack up` started for this project, and delete its data')
    .option('--all', 'stop the stacks of all your projects')
    .action(async ({ all }: { all?: true }) => {
      const { stackDown } = await import('../../../testing/stack/index.ts');
      const none = `No local stack is running${all ? '.' : ' for this project. --all stops those of other projects.'}`;
      remark((await stackDown({ project: projectRoot(), all })) ? 'The local stack is stopped.' : none);
    });

  withExample(program.command('simulate'), 'intentgate simulate --port 4010 >> .env')
    .summary('run a stand-in for the Messages API')
    .description('Serves made-up answers that fit the request’s schemas, and prints the settings that point to it.')
    .argument('[script]', 'a file whose default export answers requests, as in startSimulator({ script })')
    .option('--port <port>', 'on loopback (default: a free one)', wholeNumber(0, 65_535))
    .option('--latency <ms>', 'before each answer', wholeNumber(0))
    .action(async (file: string | undefined, options: { port?: number; latency?: number }) => {
      const { startSimulator } = await import('../../../testing/simulator/index.ts');
      const script = file ? await loadScript(file) : undefined;
      const simulator = await startSimulator({ ...options, script, log: false });
      printSettings(simulator.env);
      remark(
        'This is a simulator, not Claude. Its answers are made up and say nothing of accuracy. Ctrl-C stops it.',
        'To use the real API again, remove the two settings that it printed.',
      );
      await untilAborted(interruption());
      await simulator.close();
    });
}
