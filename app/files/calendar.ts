import { createRequire } from 'node:module';
import { lazy } from '../../src/core/lazy.ts';

/** Luxon is loaded on first use, because most tables have no dates, or only RFC 3339 ones. */
export const luxon = lazy(() => createRequire(import.meta.url)('luxon') as typeof import('luxon'));

const OTHER_LANGUAGES = ['de', 'de-AT', 'fr', 'es', 'it', 'pt', 'nl', 'sv', 'da', 'nb', 'pl', 'tr', 'ru', 'uk', 'id'];

const plainWord = (word: string) => word.toLowerCase().normalize('NFKD').replaceAll(/\P{L}/gu, '');

/** A name that two languages give to different months is mapped to 0, which is no month. */
function monthsIn(locales: string[]): Map<string, number> {
  const { Info } = luxon();
  const months = new Map<string, number>();
  for (const locale of locales) {
    const lists = (['long', 'short'] as const).flatMap((length) => [
      Info.months(length, { locale }),
      Info.monthsFormat(length, { locale }),
    ]);
    for (const [index, name] of lists.flatMap((list) => [...list.map(plainWord).entries()])) {
      months.set(name, (months.get(name) ?? index + 1) === index + 1 ? index + 1 : 0);
    }
  }
  return months;
}

const englishMonths = lazy(() => monthsIn(['en-US', 'en-GB']));
const otherMonths = lazy(() => monthsIn(OTHER_LANGUAGES));

/** The month, from 1, that a word names. */
export const monthOf = (word: string) => englishMonths().get(plainWord(word)) ?? otherMonths().get(plainWord(word));
