import { cached } from '../lazy.ts';
import type { PipelineDefinition } from '../pipeline/definition.ts';
import { refusal, type Finding } from './finding.ts';
import { describesMemberNumber, fixedTextOf, identifierKind } from './identifiers.ts';
import type { Literal } from './literals.ts';

const SUBJECTS = { property: 'a property name', enum: 'an enum value', const: 'its const', pattern: 'its pattern' };

const WHY = 'The API caches schemas for 24 hours, without the protection that prompts have';
const MEND = 'Take a plain string and compare it in a rule, or list the literal in notPersonal if it identifies nobody';

/** One refusal for each place and kind of identifier, however many literals there are. */
export function protectedDataFindings(
  { compliance, notPersonal = [] }: PipelineDefinition,
  where: string,
  literals: readonly Literal[],
): Finding[] {
  const isMarked = (text: string) =>
    notPersonal.some((mark) => (mark instanceof RegExp ? text.search(mark) >= 0 : String(mark) === text));
  const findings = new Map<string, Finding>();
  for (const literal of literals) {
    const [kind, text] = [kindOf(literal, compliance === 'hipaa'), String(literal.value)];
    if (!kind || isMarked(text)) continue;
    const message = `${SUBJECTS[literal.kind]} looks like ${kind}. ${WHY}. ${MEND}`;
    const { path } = literal;
    const finding = cached(findings, `${path} ${message}`, () => refusal('personal_data', where, message, path));
    (finding.literals ??= []).push(text);
  }
  return [...findings.values()];
}

function kindOf({ kind, value, path }: Literal, hipaa: boolean): string | undefined {
  if (kind !== 'pattern') return identifierKind(value, path);
  const pattern = String(value);
  // The field's name counts as evidence only if the pattern is all fixed text. Otherwise digits may be an area code.
  const isWhole = !/\\[dw]|[[*+{]/.test(pattern);
  const spelled = fixedTextOf(pattern).map((text) => identifierKind(text, isWhole ? path : ''));
  const isForm = hipaa && describesMemberNumber(pattern, path);
  return spelled.find(Boolean) ?? (isForm ? 'the form of a record or member number' : undefined);
}

/** Makes a finding safe to log. Its path may contain a personal identifier, and its message may quote an enum. */
export function withoutIdentifiers(finding: Finding): Finding {
  const segments = finding.path?.split('/') ?? [];
  const masked = segments.map((name, at) => (identifierKind(name, segments.slice(0, at).join('/')) ? '*' : name));
  const message =
    finding.code === 'schema' ? finding.message.replace(/(?<= in )\[.*[\]…]/, 'its enum') : finding.message;
  return { ...finding, path: masked.join('/'), message, literals: undefined };
}
