import type { DateTime } from 'luxon';
import { cached } from '../../src/core/lazy.ts';
import type { Shape } from '../../src/core/schema/shape.ts';
import { compilePattern } from '../../src/core/schema/patterns.ts';
import { luxon } from './calendar.ts';
import type { Chooser, Question } from './conventions.ts';
import { readSpelling, type Spelling, type Time } from './date-spelling.ts';
import { BadCell, type ReadOptions } from './rows.ts';

const RFC_DATE = /^\d{4}-\d\d-\d\d$/;
const RFC_DATE_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)$/;
const MIDNIGHT: Time = { hour: 0, minute: 0, second: 0, fraction: '' };

const GIVE_ORDER = 'Give --date-order dmy or --date-order mdy';
const GIVE_ZONE = 'Give --time-zone, such as --time-zone UTC or --time-zone Europe/Paris';

const questions = new Map<string, Question>();
const orderQuestion = (separator: string) =>
  cached(questions, separator, () => ({
    ambiguous: `is ambiguous, as its day and month could be either way round. ${GIVE_ORDER}`,
    mixed: `has its day and month the other way round from the dates above it. ${GIVE_ORDER}`,
  }));

/**
 * Returns a function that rewrites a cell as RFC 3339, if every one of these text forms is a `date` or a `date-time`.
 * A cell that is RFC 3339 already stays as it was written.
 */
export function dateReader(forms: Shape, options: ReadOptions, choose: Chooser) {
  const limits = (keyword: string) => forms.map(({ rules }) => rules.find((rule) => rule.keyword === keyword)?.limit);
  const formats = new Set(limits('format'));
  const [takesDates, takesTimes] = [formats.delete('date'), formats.delete('date-time')];
  if (formats.size > 0 || !(takesDates || takesTimes)) return undefined;
  // Some schema libraries say with a pattern that a time must be in UTC.
  const patterns = limits('pattern').map((pattern) => compilePattern(typeof pattern === 'string' ? pattern : ''));
  const fits = (text: string) => patterns.some((pattern) => pattern.test(text));

  return (cell: string): string | BadCell => {
    if ((takesDates && RFC_DATE.test(cell)) || (takesTimes && RFC_DATE_TIME.test(cell) && fits(cell))) return cell;
    const spelling = readSpelling(cell);
    if (!spelling) {
      return /^\d{5}([.,]\d+)?$|^\d{10,13}$/.test(cell)
        ? new BadCell('is a number, whose count of days or seconds could start anywhere. Export the column as dates')
        : new BadCell('must be a date, such as 2026-07-30 or 30 Jul 2026 14:05');
    }
    const [day, { time }] = [dayOf(spelling, options, choose), spelling];
    if (day instanceof BadCell || (takesDates && !time)) return day;
    if (!takesTimes) return dayAt(day, time as Time, options);
    const instant = instantOf(day, time ?? MIDNIGHT, options.timeZone);
    if (instant instanceof BadCell) return instant;
    const local = rfc3339(instant, time?.fraction);
    return fits(local) ? local : rfc3339(instant.toUTC(), time?.fraction);
  };
}

function dayOf({ days, separator, hasShortYear }: Spelling, { dateOrder, onNote }: ReadOptions, choose: Chooser) {
  const real = days.flatMap(([order, { year, month, day }]) => {
    const text = luxon().DateTime.utc(year, month, day).toISODate();
    return text ? [[order, text] as const] : [];
  });
  if (real.length === 0) return new BadCell('is not a day of the calendar');
  const [[, first]] = real as [(typeof real)[number]];
  if (hasShortYear) onNote?.('Years of two digits are read as 1950 to 2049.');
  // The order is open if the date is all numbers with the year last, or if the year could be taken for the day.
  if (days.length === 1) return first;
  if (dateOrder) {
    return real.find(([order]) => order === dateOrder)?.[1] ?? new BadCell(`does not fit --date-order ${dateOrder}`);
  }
  if (!hasShortYear) return choose(orderQuestion(separator), real) as string | BadCell;
  if (real.every(([, text]) => text === first)) return first;
  return new BadCell('is ambiguous, as its year has only two digits. Give --date-order dmy, mdy or ymd');
}

/** Finds the day for a `date` field whose cell also has a time. */
function dayAt(day: string, time: Time, { timeZone, onNote }: ReadOptions): string | BadCell {
  // Programs write a plain day as its midnight.
  if (time.hour + time.minute + time.second + Number(time.fraction) === 0) return day;
  onNote?.('Times of day are left out where the item schema asks for a date.');
  if (time.offset === undefined && !time.abbreviation) return day;
  if (!timeZone) return new BadCell(`is an instant, whose day depends on the time zone. ${GIVE_ZONE}`);
  const instant = instantOf(day, time, timeZone);
  return instant instanceof BadCell ? instant : (instant.setZone(timeZone).toISODate() as string);
}

function instantOf(date: string, time: Time, timeZone: string | undefined): DateTime | BadCell {
  const { DateTime, FixedOffsetZone } = luxon();
  const { hour, minute, second, offset, abbreviation } = time;
  const [year, month, day] = date.split('-').map(Number);
  const clock = { year, month, day, hour, minute, second };
  if (offset !== undefined) return DateTime.fromObject(clock, { zone: FixedOffsetZone.instance(offset) });
  if (!timeZone) {
    return new BadCell(`has ${abbreviation ? 'only an abbreviation for its' : 'no'} time zone. ${GIVE_ZONE}`);
  }
  const local = DateTime.fromObject(clock, { zone: timeZone });
  if (time !== MIDNIGHT && (local.hour !== hour || local.minute !== minute)) {
    return new BadCell(`is a time that the clocks skipped in ${timeZone}. Check --time-zone`);
  }
  const isNamed = (each: DateTime) =>
    ['en-US', 'en-GB', 'en-AU', 'en-IN'].some((locale) => each.setLocale(locale).offsetNameShort === abbreviation);
  const [only, another] = local.getPossibleOffsets().filter((each) => !abbreviation || isNamed(each));
  if (!only) return new BadCell(`names another time zone than ${timeZone}. Write its offset, such as +02:00`);
  return another && time !== MIDNIGHT
    ? new BadCell(`came twice in ${timeZone}, as the clocks went back. Write its offset, such as +02:00`)
    : only;
}

/** The fraction is copied as text, because Luxon keeps only milliseconds. */
function rfc3339(instant: DateTime, fraction = ''): string {
  const text = instant.toISO({ suppressMilliseconds: true }) as string;
  return `${text.slice(0, 19)}${fraction && `.${fraction}`}${instant.offset === 0 ? 'Z' : text.slice(19)}`;
}
