import { useState } from 'preact/hooks';
import type { History, HistoryPoint } from '../../../status.ts';
import { compact, dollars } from '../shared/format.ts';
import { useApi } from '../shared/hooks.ts';
import { Await, type Tone } from '../parts/basics.tsx';
import { Chart, type Series } from '../parts/chart.tsx';

const RANGES = [
  [10, '10 min'],
  [30, '30 min'],
  [180, '3 h'],
  [1440, '24 h'],
] as const;

function Panels({ history: { points, stepMs }, hasExecutor }: { history: History; hasExecutor: boolean }) {
  const times = points.map(({ time }) => time);
  const series = (name: string, tone: Tone, read: (point: HistoryPoint) => number | null): Series => ({
    name,
    tone,
    values: points.map(read),
  });
  const stages = (figure: 'perSecond' | 'lag') => [
    series('Items', 'accent', ({ decider }) => decider[figure]),
    ...(hasExecutor ? [series('Intents', 'info', ({ executor }) => executor[figure])] : []),
  ];
  // Hide the latest step if steps are short: not all workers have reported for it yet, so it would show a false drop.
  const throughput = stages('perSecond').map((each) =>
    stepMs < 60_000 ? { ...each, values: each.values.with(-1, null) } : each,
  );
  const outcomes = [
    series('Accepted', 'accent', ({ decider }) => decider.outcomes.accepted),
    series('Accepted on retry', 'info', ({ decider }) => decider.outcomes.corrected),
    series('Held', 'warn', ({ decider }) => decider.outcomes.held),
    series(
      'Failed',
      'bad',
      ({ decider, executor }) => decider.outcomes.dead_letter + executor.outcomes.dead_letter + executor.outcomes.error,
    ),
  ];
  const perStep = stepMs < 60_000 ? `per ${stepMs / 1000} s` : `per ${stepMs / 60_000} min`;
  const unpriced = points.some(({ spend }) => spend.unpricedAnswers > 0);
  return (
    <div class="pair">
      <Chart
        title="Throughput"
        unit="a second"
        kind="lines"
        times={times}
        series={throughput}
        format={compact}
        empty="Nothing finished in this time"
      />
      <Chart
        title="Lag"
        unit={`most records waiting, ${perStep}`}
        kind="lines"
        times={times}
        series={stages('lag')}
        format={compact}
        empty="No backlog was reported"
      />
      <Chart
        title="Outcomes"
        unit={perStep}
        kind="bars"
        times={times}
        series={outcomes}
        format={compact}
        empty="No outcomes in this time"
      />
      <Chart
        title="Spend"
        unit={perStep}
        kind="bars"
        times={times}
        series={[series(unpriced ? 'Priced answers only' : 'Model', 'accent', ({ spend }) => spend.dollars)]}
        format={dollars}
        empty={unpriced ? 'The model has no known price' : 'Nothing was spent in this time'}
      />
    </div>
  );
}

export function Charts({ hasExecutor }: { hasExecutor: boolean }) {
  const [minutes, setMinutes] = useState(30);
  const history = useApi('history', { minutes }, 5000);
  return (
    <>
      <div class="row apart">
        <h2>Activity</h2>
        <div class="segments" role="group" aria-label="Time range">
          {RANGES.map(([range, label]) => (
            <button aria-pressed={range === minutes} onClick={() => setMinutes(range)}>
              {label}
            </button>
          ))}
        </div>
      </div>
      <Await loaded={history}>{(data) => <Panels history={data} hasExecutor={hasExecutor} />}</Await>
    </>
  );
}
