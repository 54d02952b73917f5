// The pipeline that the deciders run. It is copied beside the build under test, which `intentgate` then names.
import { definePipeline, Type, Unavailable } from 'intentgate';
import { post } from './post.js';

const { CHAOS_NAME: name, CHAOS_MODE: mode, CHAOS_DEPLOY, CHAOS_DATABASE, CHAOS_CONCURRENCY } = process.env;
const { CHAOS_ID_SUFFIX = '', CHAOS_LIMITED } = process.env;

const WRITES = ['pay', 'grant', 'ship', 'credit'];
const input = Type.Object({ ref: Type.String(), cents: Type.Integer({ minimum: 1 }), note: Type.String() });

async function query(about) {
  const { status, body } = await post(CHAOS_DATABASE, { about });
  if (status === 423) throw new Unavailable(`the row of ${about} is locked`);
  // As drivers do, it throws a plain error that quotes the query.
  if (status !== 200) throw new Error(`the database is starting up: select limit for ${about}`);
  return body;
}

const allow = async ({ input: { ref, cents }, history }) =>
  cents < (history.length > 0 ? 1_000_000 : (await query(ref)).limit);

const principal = { id: 'upstream', scopes: [] };
const customerLimit = {
  name: 'customer-day',
  per: ({ item }) => item.customer,
  amount: ({ input: { cents } }) => cents,
  max: 700,
  windowMs: 86_400_000,
};

const write = (tool) => ({
  name: tool,
  description: `Makes one ${tool} write.`,
  input,
  result: Type.Object({ receipt: Type.String() }),
  effect: 'write',
  allow,
  rule: ({ input: { ref }, item }) => item.calls.some((call) => call.ref === ref) || `${ref} is not of this item`,
  needsApproval: ({ input: { cents } }) => cents > 10_000,
  limits: CHAOS_LIMITED ? [customerLimit] : undefined,
  // Without a key of its own, a write is known by its intent's id. A conversation must have one.
  idempotencyKey: tool === 'pay' && mode !== 'converse' ? undefined : ({ input: { ref } }) => ref,
});

const lookUp = { name: 'look_up', description: 'Reads an account.', input, effect: 'read', allow };

const deciding = {
  decision: Type.Object({
    calls: Type.Array(Type.Object({ tool: Type.Union(WRITES.map((tool) => Type.Literal(tool))), input })),
  }),
  act: ({ decision }) => decision.calls,
};

export default definePipeline({
  name,
  mode,
  model: 'claude-opus-5',
  sources: [
    { topic: `${name}.items`, principal },
    { topic: `${name}.extra`, authenticate: () => query('login').then(() => principal) },
  ],
  item: Type.Object({
    id: Type.String(),
    kind: Type.String(),
    text: Type.String(),
    calls: Type.Array(Type.Object({ tool: Type.String(), ref: Type.String() })),
    cents: Type.Optional(Type.Integer()),
    customer: Type.Optional(Type.String()),
  }),
  id: (item) => item.id + CHAOS_ID_SUFFIX,
  instructions: `Make the calls that the item lists. Deploy: ${CHAOS_DEPLOY}.`,
  tools: () => [...WRITES.map(write), lookUp],
  ...(mode === 'decide' && deciding),
  maxTokens: 2000,
  concurrency: Number(CHAOS_CONCURRENCY),
  modelTimeoutMs: 6000,
  hookTimeoutMs: 3000,
});
