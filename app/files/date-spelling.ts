import { monthOf } from './calendar.ts';
import type { DateOrder } from './rows.ts';

const TIME = new RegExp(
  String.raw`(?:T|,?\s+(?:at\s+)?)(?<hour>\d\d?)(?::(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?|(?=\s*[ap]\.?m))` +
    String.raw`\s*(?:(?<half>[ap])\.?m\b\.?)?\s*(?<zone>[a-z]{1,5})?\s*(?<offset>[-+]\d\d?(?::?\d\d)?)?` +
    // JavaScript and Java add the zone's name after the offset.
    String.raw`(?:(?<=[\dZ])\s*(?:\([^()]*\)|\[[^[\]]*\]|UTC))?$`,
  'i',
);
const COMPACT = /^((?:19|20)\d\d)(\d\d)(\d\d)(?:(T\d\d)(\d\d)(\d\d)(?=[Z+-]|$)|$)/;
const WEEKDAY = /^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b/i;
const FILLER = /(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:of|de)\b|[年月日년월일]/gi;
const LONGEST = 100;

export interface Time {
  hour: number;
  minute: number;
  second: number;
  /** The digits after the seconds, as written. */
  fraction: string;
  /** Minutes east of UTC. */
  offset?: number;
  /** A zone's abbreviation, such as CST, which several zones may share. */
  abbreviation?: string;
}

export interface Spelling {
  /** The year, month and day under each order that fits the way they are written. They may name no real day. */
  days: [DateOrder, { year: number; month: number; day: number }][];
  /** What separates the numbers. One table may write 30.07.2026 and 07/30/2026, each in its own order. */
  separator: string;
  hasShortYear: boolean;
  time?: Time;
}

/** Splits a written date into its parts, or returns `undefined` if it has no known form. */
export function readSpelling(cell: string): Spelling | undefined {
  if (cell.length > LONGEST) return undefined;
  const text = cell
    .normalize('NFKC')
    .replace(COMPACT, (_, y, m, d, h, min, s) => `${y}-${m}-${d}${h ? `${h}:${min}:${s}` : ''}`);
  const found = TIME.exec(text);
  const time = found?.groups && readTime(found.groups);
  const date = text.slice(0, found?.index).replace(WEEKDAY, '').replaceAll(FILLER, ' ');
  const parts = date.match(/\d+|[\p{L}\p{M}]+/gu);
  if (parts?.length !== 3 || /[^\d\p{L}\p{M}\s,./-]/u.test(date) || (found && !time)) return undefined;

  const hasShortYear = !parts.some((part) => /^\d{4}$/.test(part));
  const days = (['dmy', 'mdy', 'ymd'] as const).flatMap((order): Spelling['days'] => {
    const [y = '', m = '', d = ''] = ['y', 'm', 'd'].map((letter) => parts[order.indexOf(letter)]);
    const month = /^\d\d?$/.test(m) ? Number(m) : /^\d/.test(m) ? undefined : monthOf(m);
    if (!month || !/^\d\d?$/.test(d) || !(hasShortYear ? /^\d\d$/ : /^[1-9]\d{3}$/).test(y)) return [];
    const century = hasShortYear ? (Number(y) < 50 ? 2000 : 1900) : 0;
    return [[order, { year: century + Number(y), month, day: Number(d) }]];
  });
  const separator = /\d\s*([.,/ -])/.exec(date)?.[1] ?? '';
  return days.length > 0 ? { days, separator, hasShortYear, time } : undefined;
}

function readTime(parts: Partial<Record<string, string>>): Time | undefined {
  const { minute = 0, second = 0, fraction = '', half, zone = '', offset } = parts;
  const written = Number(parts.hour);
  const hour = half ? (written % 12) + (/p/i.test(half) ? 12 : 0) : written;
  if (written > (half ? 12 : 23) || Number(minute) > 59 || Number(second) > 59) return undefined;
  const time = { hour, minute: Number(minute), second: Number(second), fraction };
  const isUtc = /^(z|utc?|gmt)$/i.test(zone);
  if (!offset) return isUtc ? { ...time, offset: 0 } : { ...time, abbreviation: zone.toUpperCase() || undefined };
  const [, sign, hours, minutes = 0] = /^(.)(\d\d??):?(\d\d)?$/.exec(offset) ?? [];
  if ((zone && !isUtc) || Number(hours) > 18 || Number(minutes) > 59) return undefined;
  return { ...time, offset: (sign === '-' ? -1 : 1) * (60 * Number(hours) + Number(minutes)) };
}
