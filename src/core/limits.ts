/** Input past one of these is refused at once. */
export const LIMITS = {
  itemBytes: 1024 * 1024,
  /** Covers headers and key, which intents copy. The topic's limit cannot do this, as it counts compressed bytes. */
  headerBytes: 512 * 1024,
  answerBytes: 1024 * 1024,
  actBytes: 2 * 1024 * 1024,
  resultBytes: 256 * 1024,
  nesting: 64,
  callsPerTurn: 64,
} as const;

/** The API's limits on one request, summed over the format and every strict tool. */
export const STRICT_LIMITS = { tools: 20, optional: 24, unions: 16 } as const;
