import { definePipeline, Type } from 'intentgate';

/** Its orders are 64-bit integers, which Node's own JSON can neither read nor write. */
export default definePipeline({
  name: 'long-ids',
  model: 'claude-opus-5',
  mode: 'decide',
  sources: [{ topic: 'published.items', principal: { id: 'helpdesk', scopes: [] } }],
  item: Type.Object({ ticket_id: Type.String(), order: Type.BigInt(), text: Type.String() }),
  id: (item) => item.ticket_id,
  instructions: 'Decide whether the ticket is urgent.',
  decision: Type.Object({ urgent: Type.Boolean() }),
});
