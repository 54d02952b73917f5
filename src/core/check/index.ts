import { UsageError } from '../errors.ts';
import type { Pipeline } from '../pipeline/index.ts';
import type { Wire } from '../schema/wire.ts';
import { describeFinding, note, refusal, type Finding } from './finding.ts';
import { literalsOf, wordedLiterals, type Literal } from './literals.ts';
import { optionFindings } from './options.ts';
import { protectedDataFindings, withoutIdentifiers } from './protected-data.ts';
import { localSchemaFindings, sentSchemaFindings, toolFindings } from './schemas.ts';
import { prefixFindings, strictLimitFindings } from './size.ts';
import { storageOf, type StoragePlace } from './storage.ts';

export interface CheckReport {
  refusals: Finding[];
  notes: Finding[];
  /** Every property name, enum, const and pattern that the API would be sent, by schema. */
  sent: { where: string; literals: Literal[] }[];
  storage: StoragePlace[];
}

/** Finds what is wrong with a pipeline, with no network. It does not prove compliance with any law. */
export function checkPipeline(pipeline: Pipeline): CheckReport {
  const { definition, flow } = pipeline;
  const groups = [
    optionFindings(pipeline),
    deferFindings(pipeline),
    approverFindings(pipeline),
    localSchemaFindings('item', definition.item),
  ];
  const sent: CheckReport['sent'] = [];

  function send(where: string, schema: object): Wire | undefined {
    const { findings, wire } = sentSchemaFindings(where, schema);
    const literals = wire ? [...literalsOf(wire.schema), ...wordedLiterals(wire)] : [];
    sent.push({ where, literals });
    groups.push(findings, protectedDataFindings(definition, where, literals));
    return wire;
  }

  const decision = definition.decision && send('decision', definition.decision);
  const inputs: Wire[] = [];
  for (const { definition: tool } of pipeline.tools.values()) {
    const where = `tool ${tool.name}`;
    const wire = flow.offersTools ? send(where, tool.input) : undefined;
    groups.push(flow.offersTools ? toolFindings(where, tool, wire) : localSchemaFindings(where, tool.input));
    if (tool.result) groups.push(localSchemaFindings(`result of ${tool.name}`, tool.result));
    if (wire) inputs.push(wire);
  }
  groups.push(strictLimitFindings(decision, inputs));

  const findings = groups.flat();
  const canBeBuilt = !findings.some(({ code }) => code === 'schema');
  if (canBeBuilt) findings.push(...prefixFindings(pipeline));
  return {
    refusals: findings.filter(({ severity }) => severity === 'refusal'),
    notes: findings.filter(({ severity }) => severity === 'note'),
    sent,
    storage: storageOf(pipeline),
  };
}

function deferFindings({ definition, flow, tools }: Pipeline): Finding[] {
  if (![...tools.values()].some((tool) => tool.definition.defer)) return [];
  if (!flow.offersTools) return [note('option', 'tools', 'mode "decide" sends no tools, so defer has no effect')];
  if (definition.compliance !== 'hipaa') return [];
  return [refusal('not_eligible', 'tools', 'defer uses tool search, which is not eligible under HIPAA: remove defer')];
}

function approverFindings({ definition: { show, showApprovers, act }, tools }: Pipeline): Finding[] {
  const asks = [...tools.values()].some((tool) => tool.definition.needsApproval) || /\breview\b/.test(String(act));
  if (!asks || showApprovers) return [];
  const seen = show?.length ? `only ${show.join(', ')}` : 'nothing';
  return [note('option', 'showApprovers', `approvers would see ${seen} of the item: list the fields that they need`)];
}

const MOST_REFUSALS_IN_AN_ERROR = 10;

/** Throws if `check` refuses the pipeline. The message may reach a log, so personal identifiers are masked in it. */
export function demandChecked(pipeline: Pipeline): void {
  const { refusals } = checkPipeline(pipeline);
  if (refusals.length === 0) return;
  const lines = refusals
    .slice(0, MOST_REFUSALS_IN_AN_ERROR)
    .map((finding) => `Pipeline ${pipeline.name}, ${describeFinding(withoutIdentifiers(finding))}`);
  const rest = refusals.length - lines.length;
  if (rest > 0) lines.push(`\`intentgate check\` lists ${rest} more.`);
  throw new UsageError(lines.join('\n'));
}
