import * as intentgate from 'intentgate';

export interface Backlog {
  name: string;
  batch: boolean;
  /** The length of the instructions. */
  tokens: number;
}

export function backlogPipeline({ definePipeline, Type }: typeof intentgate, { name, batch, tokens }: Backlog) {
  const principal = { id: 'helpdesk', scopes: [] };
  const items = { topic: `${name}.items`, principal };
  return definePipeline({
    name,
    model: 'claude-sonnet-5-5',
    mode: 'decide',
    sources: batch
      ? [
          { ...items, batch },
          { topic: `${name}.live`, principal },
        ]
      : [items],
    item: Type.Object({ id: Type.Integer(), text: Type.String() }),
    id: (item) => item.id,
    instructions: 'Text'.repeat(tokens),
    decision: Type.Object({ summary: Type.String() }),
  });
}

const given = process.env.BACKLOG;
export default given && backlogPipeline(intentgate, JSON.parse(given) as Backlog);
