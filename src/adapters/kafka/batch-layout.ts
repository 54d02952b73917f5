/** Where each field of a record batch starts (message format 2). */
export const BATCH = {
  baseOffset: 0,
  length: 8,
  /** `length` counts from here. */
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  /** `crc` covers everything from here. */
  attributes: 21,
  lastOffsetDelta: 23,
  baseTimestamp: 27,
  maxTimestamp: 35,
  producerId: 43,
  count: 57,
  records: 61,
} as const;

export const ATTRIBUTE = { codec: 0x07, logAppendTime: 0x08, transactional: 0x10, control: 0x20 } as const;

export const FORMAT = 2;
