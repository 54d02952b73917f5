import type { ComponentChildren } from 'preact';
import type { PausableStage } from '../../../../src/oncall/api.ts';
import type { OpenHolds, StageStatus, Status } from '../../../status.ts';
import { call } from '../shared/api.ts';
import { capitalized, clock, compact, counted, dollars, duration, visible, whole } from '../shared/format.ts';
import { useRole, type Loaded } from '../shared/hooks.ts';
import { Await, Badge, Failure, Message, Notice, When, type Tone } from '../parts/basics.tsx';
import { ConfirmButton } from '../parts/confirm.tsx';
import { places } from '../shared/places.ts';
import { Charts } from './charts.tsx';
import { QueuedIntents, RecallButton } from './recall.tsx';

const TONES: Record<StageStatus['state'], Tone> = {
  running: 'good',
  starting: 'info',
  paused: 'warn',
  troubled: 'bad',
  stopped: 'bad',
};

const WORDS = {
  decider: {
    record: 'item',
    command: 'run',
    pause: 'Deciders take no new items. Intents that are already published still run.',
  },
  executor: {
    record: 'intent',
    command: 'execute',
    pause: 'Executors start no new calls. Intents wait on their topic, and may expire there.',
  },
};

interface TileProps {
  title: string;
  figure: string;
  href?: string;
  children: ComponentChildren;
}

function Tile({ title, figure, href, children }: TileProps) {
  const Tag = href ? 'a' : 'div';
  return (
    <Tag class="card tile" href={href}>
      <span class="muted">{title}</span>
      <span class="figure">{figure}</span>
      <span class="muted small">{children}</span>
    </Tag>
  );
}

const oldest = ({ oldestAgeMs }: OpenHolds['approvals']) =>
  oldestAgeMs === null ? 'none open' : `oldest: ${duration(oldestAgeMs)}`;

function Tiles({ status: { holds, model, limits, spendToday: spend } }: { status: Status }) {
  const remarks = [
    spend.cap === null ? 'since 00:00 UTC' : `of a ${dollars(spend.cap)} cap`,
    spend.unpricedAnswers > 0 && `${counted(spend.unpricedAnswers, 'answer')} without a price`,
  ];
  return (
    <div class="tiles">
      <Tile title="Dead letters" figure={whole(holds.deadLetters.open)} href={places.deadLetters()}>
        {oldest(holds.deadLetters)}
      </Tile>
      <Tile title="Awaiting approval" figure={whole(holds.approvals.open)} href={places.approvals()}>
        {oldest(holds.approvals)}
      </Tile>
      <Tile title="Model latency" figure={model.meanMs === null ? '–' : `${whole(model.meanMs)} ms`}>
        {whole(model.throttled)} throttled, {whole(model.failed)} failed in the last minute
      </Tile>
      <Tile title="Spend today" figure={spend.dollars === null ? 'unknown' : dollars(spend.dollars)}>
        {remarks.filter(Boolean).join(', ')}
      </Tile>
      {limits.map(({ name, used, max, windowMs }) => (
        <Tile key={name} title={`Limit: ${name}`} figure={whole(used)}>
          of {whole(max)} in any {duration(windowMs)}
        </Tile>
      ))}
    </div>
  );
}

function Stage({ name, stage, unserved = [] }: { name: PausableStage; stage: StageStatus; unserved?: string[] }) {
  const { state, pause, lag, workers, perSecond, troubles } = stage;
  const { record, command, pause: effect } = WORDS[name];
  const action = pause ? 'resume' : 'pause';
  const verb = capitalized(action);
  return (
    <section class="card stack tight" aria-label={capitalized(name)}>
      <div class="row apart unbroken">
        <div>
          <div class="row">
            <h2>{capitalized(name)}</h2>
            <Badge tone={TONES[state]}>{state}</Badge>
          </div>
          <p class="muted small">
            {counted(workers, 'worker')} · {compact(perSecond)} a second ·{' '}
            {lag === null ? 'lag unknown' : `${counted(lag, record)} behind`}
          </p>
        </div>
        {useRole('replay') && (
          <div class="row end">
            {name === 'executor' && <RecallButton />}
            <ConfirmButton
              label={verb}
              look={pause ? 'primary' : undefined}
              title={`${verb} the ${name}`}
              onConfirm={(reason) => call(action, { stage: name, reason })}
            >
              <p class="muted">{pause ? 'Work goes on from where it stopped.' : effect}</p>
              {pause && name === 'executor' && <QueuedIntents />}
            </ConfirmButton>
          </div>
        )}
      </div>
      {pause && (
        <Notice tone="warn">
          Paused by <strong>{visible(pause.actor)}</strong> <When time={pause.time} />: {visible(pause.reason)}
        </Notice>
      )}
      {workers === 0 && (
        <Notice tone="plain">
          No worker is running. Start one with <code>intentgate {command}</code>.
        </Notice>
      )}
      {workers > 0 && unserved.length > 0 && (
        <Notice tone="warn">No running executor handles {unserved.join(', ')}.</Notice>
      )}
      {troubles.map((trouble) => (
        <Message tone="bad" text={trouble} />
      ))}
    </section>
  );
}

/** The last answer may be wrong by now, so none of it is shown as if it were the present. */
const NotKnown = ({ since, hasExecutor }: { since?: string; hasExecutor: boolean }) => (
  <>
    <Notice tone="warn">
      The pipeline’s state is not known{since && <>, and was last heard of at {clock(since, 'medium')}</>}. Check that
      Redis and Kafka answer.
    </Notice>
    <div class={hasExecutor ? 'pair' : undefined}>
      {['Decider', ...(hasExecutor ? ['Executor'] : [])].map((name) => (
        <section class="card row" aria-label={name}>
          <h2>{name}</h2>
          <Badge tone="plain">not known</Badge>
        </section>
      ))}
    </div>
  </>
);

export function Overview({ status }: { status: Loaded<Status> }) {
  const { data: last, error, isLate } = status;
  if (isLate ?? error) {
    return (
      <>
        <h1 class="unseen">Overview</h1>
        {error?.status !== 0 && <Failure error={error} retry />}
        <NotKnown since={last?.time} hasExecutor={last?.stages.executor !== null} />
      </>
    );
  }
  return (
    <>
      <h1 class="unseen">Overview</h1>
      <Await loaded={status}>
        {(data) => (
          <>
            <Tiles status={data} />
            <div class={data.stages.executor ? 'pair' : undefined}>
              <Stage name="decider" stage={data.stages.decider} />
              {data.stages.executor && (
                <Stage name="executor" stage={data.stages.executor} unserved={data.toolsWithoutExecutor} />
              )}
            </div>
            <Charts hasExecutor={data.stages.executor !== null} />
          </>
        )}
      </Await>
    </>
  );
}
