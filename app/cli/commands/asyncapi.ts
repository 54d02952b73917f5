import type { Command } from 'commander';
import { loadPipeline } from '../../project/load.ts';
import { printJson, withExample } from '../../terminal/index.ts';

export function addAsyncApiCommand(program: Command): void {
  withExample(program.command('asyncapi'), 'intentgate asyncapi pipeline.ts > asyncapi.json')
    .summary('describe the topics for other teams')
    .description('Prints an AsyncAPI 3 document for the pipeline’s topics, with its own schemas in the records.')
    .argument('<file>', 'the pipeline')
    .option('--json', 'print JSON, as it does anyway')
    .action(async (file: string) => {
      const [pipeline, { asyncApiDocument }] = await Promise.all([loadPipeline(file), import('../../contracts.ts')]);
      printJson(asyncApiDocument(pipeline));
    });
}
