import { useState } from 'preact/hooks';
import { clock } from '../shared/format.ts';
import { Card, type Tone } from './basics.tsx';

export interface Series {
  name: string;
  tone: Tone;
  /** A null means that nothing was reported for that time, which is different from zero. */
  values: (number | null)[];
}

interface Props {
  title: string;
  unit: string;
  /** Bars are stacked, and their legend shows totals. The legend of a line chart shows the latest values. */
  kind: 'lines' | 'bars';
  times: string[];
  series: Series[];
  format(value: number): string;
  /** The text to show when every value is zero or unknown. */
  empty: string;
}

const sum = (values: (number | null | undefined)[]) => values.reduce<number>((total, value) => total + (value ?? 0), 0);

/** Rounds the top of the scale up to a number whose half is also round, since both are labelled. */
function roundUp(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/** Splits a series at its unknown values into runs of points, so that the line shows a gap there. */
function stretches(values: Series['values']): [number, number][][] {
  const found: [number, number][][] = [[]];
  values.forEach((value, index) => (value === null ? found.push([]) : found.at(-1)?.push([index + 0.5, value])));
  return found.filter((points) => points.length > 0);
}

export function Chart({ title, unit, kind, times, series, format, empty }: Props) {
  const [cursor, setCursor] = useState<number>();
  const last = times.length - 1;
  const stackedAt = (index: number, layers = series.length) =>
    sum(series.slice(0, layers).map(({ values }) => values[index]));
  const heights = kind === 'bars' ? times.map((_, index) => stackedAt(index)) : series.flatMap(({ values }) => values);
  const peak = Math.max(0, ...heights.map((height) => height ?? 0));
  // The scale goes up to at least 2 for a peak of 1, so that the middle label is a whole number.
  const top = peak === 0 || peak === 1 ? 2 : roundUp(peak);
  const y = (value: number) => 100 - (value / top) * 100;
  const moveTo = (index: number) => setCursor(Math.max(0, Math.min(last, index)));
  const cursorTime = cursor === undefined ? undefined : times[cursor];
  const caption = cursorTime ? `at ${clock(cursorTime, 'medium')}` : unit;

  function reading({ values }: Series): string {
    // The latest time step may have no report yet, so a line's legend falls back to the one before.
    const overall = kind === 'bars' ? sum(values) : (values.at(-1) ?? values.at(-2));
    const value = cursor === undefined ? overall : values[cursor];
    return typeof value === 'number' ? format(value) : '–';
  }

  function bars({ tone, values }: Series, layer: number) {
    const bar = (index: number) =>
      `M${index + 0.12} ${y(stackedAt(index, layer))}h.76V${y(stackedAt(index, layer + 1))}h-.76z`;
    return <path class={`bars ${tone}`} d={values.map((value, index) => (value ? bar(index) : '')).join('')} />;
  }

  function lines({ tone, values }: Series) {
    return stretches(values).map((points) => {
      const line = `M${points.map(([x, value]) => `${x} ${y(value)}`).join('L')}h0`;
      return (
        <g class={tone}>
          <path class="area" d={`${line}V100H${points[0]?.[0]}z`} />
          <path class="line" d={line} />
        </g>
      );
    });
  }

  return (
    <Card title={title} aside={<span class="muted small">{caption}</span>}>
      <ul class="legend" aria-live={cursorTime ? 'polite' : 'off'}>
        {series.map((each) => (
          <li>
            <span class={`dot ${each.tone}`} />
            {each.name} <strong>{reading(each)}</strong>
          </li>
        ))}
      </ul>
      <div class="chart">
        <div class="scale" aria-hidden="true">
          {peak > 0 && [top, top / 2, 0].map((value) => <span>{format(value)}</span>)}
        </div>
        <div
          class="plot"
          role="img"
          tabIndex={0}
          aria-label={`${title}. ${peak > 0 ? `Peak ${format(peak)}. The arrow keys read each step.` : empty}`}
          onPointerMove={({ clientX, currentTarget }) => {
            const { left, width } = currentTarget.getBoundingClientRect();
            moveTo(Math.floor(((clientX - left) / width) * times.length));
          }}
          onKeyDown={({ key }) => {
            if (key === 'ArrowLeft' || key === 'ArrowRight')
              moveTo((cursor ?? times.length) + (key === 'ArrowLeft' ? -1 : 1));
          }}
          onPointerLeave={() => setCursor(undefined)}
          onBlur={() => setCursor(undefined)}
        >
          <svg viewBox={`0 0 ${times.length} 100`} preserveAspectRatio="none">
            <path class="rules" d={[0, 50, 100].map((at) => `M0 ${at}H${times.length}`).join('')} />
            {peak > 0 && (kind === 'bars' ? series.map(bars) : series.toReversed().map(lines))}
            {cursor !== undefined && <path class="cursor" d={`M${cursor + 0.5} 0V100`} />}
          </svg>
          {peak === 0 && <p>{empty}</p>}
        </div>
        <div class="times" aria-hidden="true">
          {[times[0], times[times.length >> 1]].map((time) => time && <span>{clock(time)}</span>)}
          <span>now</span>
        </div>
      </div>
    </Card>
  );
}
