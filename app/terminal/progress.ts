import { figure, printable } from '../wording/index.ts';

const REDRAW_MS = 100;
const BAR_CELLS = 24;
const CLEAR_LINE = '\r\x1b[2K';

export interface Progress {
  /** Redraws at most every 100 ms, so it can be called for every item. Without a total, `fraction` fills the bar. */
  update(done: number, fraction?: number): void;
  /** Removes the bar. Call it before printing anything else. */
  end(): void;
}

/** A progress bar on standard error, or a plain count without a total. It shows only on a terminal. */
export function startProgress(label: string, total?: number, stream: NodeJS.WriteStream = process.stderr): Progress {
  if (!stream.isTTY || process.env.TERM === 'dumb') return { update() {}, end() {} };
  let drawnAt = -Infinity;

  function update(done: number, fraction = total ? done / total : undefined): void {
    if (performance.now() - drawnAt < REDRAW_MS) return;
    drawnAt = performance.now();
    const filled = Math.round(Math.min(1, fraction ?? 0) * BAR_CELLS);
    const bar = fraction === undefined ? '' : `${'█'.repeat(filled).padEnd(BAR_CELLS, '░')} `;
    const counts = (total ? [done, total] : [done]).map(figure).join(' of ');
    // The line is cut to the terminal's width, because the next redraw can erase only one line.
    stream.write(CLEAR_LINE + `${printable(label)} ${bar}${counts}`.slice(0, (stream.columns || 80) - 1));
  }

  update(0);
  return {
    update,
    end() {
      if (drawnAt !== Infinity) stream.write(CLEAR_LINE);
      drawnAt = Infinity;
    },
  };
}
