import { wordsOf } from './literals.ts';

// These patterns are guesses. They are kept narrow, because after many false alarms authors stop reading the findings.

const PERSON =
  'patient|member|subscriber|beneficiary|insured|enrollee|customer|employee|student|person|user|account|policy';
const NUMBERED =
  'record|chart|claim|encounter|insurance|medicare|medicaid|passport|licen[sc]e|card|nhs|tax|national|security';
const NUMBER = '(?:id|identifier|number|num|no|nr|ref)s?';

/** Matches the last words of a field's path if they suggest that its values identify people. */
const PERSONAL_FIELD = new RegExp(
  `(?:^| )(?:(?:${PERSON})s?|(?:${PERSON}|${NUMBERED})s? ?${NUMBER}|(?:mrn|mbi|ssn|phone|telephone|fax)s?(?: ${NUMBER})?)$`,
);
const NAME_FIELD = /(?:^| )(?:patients?|(?:patient|member|subscriber|beneficiary|employee|person)s? (?:full )?names?)$/;
const BIRTH_FIELD = /(?:^| )(?:dob|birth ?date|birthday|date of birth)$/;

const EMAIL = /[\w+-]@(?!\dx\.)(?:[a-z\d-]{1,63}\.){1,8}[a-z]{2}/i;
const SOCIAL_SECURITY = /(?<![\d-])\d{3}-\d{2}-\d{4}(?![\d-])/;
const PHONE = /\+\d(?:[ ().-]{0,2}\d){7,14}(?!\d)|(?<![\d.-])(?:\(\d{3}\) ?|(?:1-)?\d{3}[ .-])\d{3}[ .-]\d{4}(?![\d-])/;
const CARD = /(?<![\d.])[2-6](?:[ -]?\d){12,18}(?!\d)/;
const IBAN = /\b[A-Z]{2}\d{2}(?: ?[A-Z\d]){11,30}\b/;
const LABEL = `(?<![a-z])(?:mrn|mbi|ssn|mbr|mem|pat|pt|cust|emp|acct|${PERSON})[ _#:./-]{0,2}(?:${NUMBER}[ _#:.-]{0,2})?`;
const LABELLED_NUMBER = new RegExp(`${LABEL}[a-z]{0,3}(?!(?:19|20)\\d\\d(?!-?\\d))\\d{3}`, 'i');
const LABELLED_PATTERN = new RegExp(`${LABEL}\\W{0,4}(?:\\\\d|\\[[^\\]]{0,20}(?:0-9|\\\\d))`, 'i');
const SERIAL = /^(?!ISO|IEC|RFC|EN|SKU|UPC|CPT|NDC|ICD|ERR|ORA|KB|EPSG)[A-Z]{1,4}[ _-]?\d{5,}$/;
/** A string of 9 to 12 digits looks like an id, unless it ends in 000, which suggests an amount. */
const LONG_NUMBER = /^\d{9,12}(?<!000)$/;
const FULL_NAME = /^\p{Lu}[\p{L}'-]+(?:,? \p{Lu}[\p{L}.'-]*){1,2}$/u;

/** What kind of identifier a literal looks like, if any. `path` names the field that it is a value of. */
export function identifierKind(value: unknown, path: string): string | undefined {
  const text = String(value);
  if (EMAIL.test(text)) return 'an email address';
  const hasDigits = /\d{3}/.test(text);
  if (!hasDigits) return FULL_NAME.test(text) && NAME_FIELD.test(wordsOf(path)) ? 'the name of a person' : undefined;
  if (SOCIAL_SECURITY.test(text)) return 'a social security number';
  if (PHONE.test(text)) return 'a phone number';
  if (passesLuhn(CARD.exec(text)?.[0])) return 'a card number';
  if (passesMod97(IBAN.exec(text)?.[0])) return 'a bank account number';
  const field = wordsOf(path);
  if (BIRTH_FIELD.test(field)) return 'a date of birth';
  const isNumbered = LABELLED_NUMBER.test(text) || SERIAL.test(text) || (text === value && LONG_NUMBER.test(text));
  return isNumbered || PERSONAL_FIELD.test(field) ? 'a record or member number' : undefined;
}

/** The runs of plain text in a pattern, where an identifier may be spelled out. */
export function fixedTextOf(pattern: string): string[] {
  const pieces = pattern.matchAll(/(?:\\[^\w]|[^\\[\](){}|^$*+?])+|\\\w|\[(?:\\.|[^\]\\])*\]|\{[\d,]*\}/g);
  return [...pieces].flatMap(([piece]) => (/^(?:\\\w|[[{])/.test(piece) ? [] : piece.replaceAll('\\', '')));
}

/** Whether a pattern describes the format of a member or record number, even if it contains no actual number. */
export function describesMemberNumber(pattern: string, path: string): boolean {
  const plain = pattern.replaceAll('[0-9]', '\\d');
  if (LABELLED_PATTERN.test(plain) || /\\d\{3\}.{0,6}\\d\{2\}.{0,6}\\d\{4\}/.test(plain)) return true;
  if (PERSONAL_FIELD.test(wordsOf(path)) && /\\[dw]|\d/.test(plain)) return true;
  return [...plain.matchAll(/\\d\{(\d+)/g)].some(([, least]) => Number(least) >= 6);
}

function passesLuhn(number = ''): boolean {
  const digits = Array.from(number.replaceAll(/\D/g, ''), Number).reverse();
  const sum = digits.reduce((total, digit, place) => total + (place % 2 ? (digit * 2) % 9 || digit : digit), 0);
  return digits.length > 0 && sum % 10 === 0;
}

function passesMod97(iban = ''): boolean {
  const compact = iban.replaceAll(' ', '');
  const digits = Array.from(compact.slice(4) + compact.slice(0, 4), (character) => Number.parseInt(character, 36));
  return BigInt(digits.join('')) % 97n === 1n;
}
