import { invalid } from './refusals.ts';
const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
export function timeOf(name: string, text: string): number {
  const [, count, unit = ''] = /^(\d{1,9})([smhd])$/.exec(text) ?? [];
  if (count) return Date.now() - Number(count) * (UNIT_MS[unit] as number);
  // Date.parse alone reads "5" as a day in 2001.
  const time = /^\d{4}-\d\d-\d\d/.test(text) ? Date.parse(text) : NaN;
  if (!Number.isNaN(time)) return time;
  throw invalid(`Give ${name} as an age, such as 90m, 2h or 3d, or as a time, such as 2027-01-31T22:00Z.`);
}
