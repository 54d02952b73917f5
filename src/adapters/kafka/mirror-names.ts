// MirrorMaker names its copy of `orders` `primary.orders`. Signatures, lanes and holds' origins all have a topic's name
// in them, so the prefix is added to requests and taken off replies, and no other code sees it.

/** The fields of requests and replies that have a topic's name. */
const NAME_FIELDS = new Set(['topic', 'topicName', 'name', 'resourceName']);
/** The fields that have lists of names, or of things with names. */
const LIST_FIELDS = new Set(['topics', 'responses', 'topicMetadata', 'topicErrors', 'resources']);

function renamed<T extends object>(body: T, rename: (topic: string) => string): T {
  const visit = (field: string, value: unknown): unknown => {
    if (typeof value === 'string') return NAME_FIELDS.has(field) ? rename(value) : value;
    if (!Array.isArray(value) || !LIST_FIELDS.has(field)) return value;
    return value.map((each: string | object) => (typeof each === 'string' ? rename(each) : renamed(each, rename)));
  };
  return Object.fromEntries(Object.entries(body).map(([field, value]) => [field, visit(field, value)])) as T;
}

/** Kafka's own topics, such as `__consumer_offsets`, are not mirrored. */
export const withPrefix = <T extends object>(request: T, prefix: string): T =>
  renamed(request, (topic) => (topic.startsWith('__') ? topic : prefix + topic));

export const withoutPrefix = <T extends object>(reply: T, prefix: string): T =>
  renamed(reply, (topic) => (topic.startsWith(prefix) ? topic.slice(prefix.length) : topic));
