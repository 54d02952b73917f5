import { useState } from 'preact/hooks';
import { useWindowEvent } from './shared/hooks.ts';
import { Dialog } from './parts/dialog.tsx';

const HELP: [keys: string[], meaning: string][] = [
  [['1', '2', '3', '4'], 'Overview, dead letters, approvals, audit'],
  [['j', 'k'], 'Next and previous row'],
  [['Enter'], 'Open the row, or confirm'],
  [['a', 'c', 'r'], 'Approve or decide, change, reject'],
  [['Tab'], 'Reach the row’s buttons'],
  [['←', '→'], 'Read a chart step by step'],
  [['Esc'], 'Close a dialog'],
  [['?'], 'Show this list'],
];

function moveToRow(step: 1 | -1): void {
  const rows = [...document.querySelectorAll<HTMLElement>('[data-row]')];
  const current = rows.findIndex((row) => row.closest('li')?.contains(document.activeElement));
  rows[current < 0 ? 0 : current + step]?.focus();
}

/** The keyboard shortcuts. They only navigate or open a dialog, so that a mistyped key cannot act on a hold. */
export function Shortcuts({ places }: { places: string[] }) {
  const [open, setOpen] = useState(false);
  useWindowEvent('keydown', (event: KeyboardEvent) => {
    const typing = (event.target as Element).matches('input, textarea, select');
    if (typing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
    const place = places[Number(event.key) - 1];
    if (place) location.hash = place;
    else if (event.key === 'j' || event.key === 'k') moveToRow(event.key === 'j' ? 1 : -1);
    else if (event.key === '?') setOpen(true);
    else if (/^[a-z]$/.test(event.key) && !event.repeat) {
      // The key must not also be typed into the dialog that it opens.
      event.preventDefault();
      document.querySelector<HTMLElement>(`[aria-keyshortcuts=${event.key}]`)?.click();
    }
  });
  return (
    <>
      <button class="quiet wide-only" onClick={() => setOpen(true)}>
        Keys
      </button>
      {open && (
        <Dialog title="Keyboard" onClose={() => setOpen(false)}>
          <dl class="facts">
            {HELP.map(([keys, meaning]) => (
              <>
                <dt class="row">
                  {keys.map((key) => (
                    <kbd>{key}</kbd>
                  ))}
                </dt>
                <dd>{meaning}</dd>
              </>
            ))}
          </dl>
          <div class="row end">
            <button onClick={() => setOpen(false)}>Close</button>
          </div>
        </Dialog>
      )}
    </>
  );
}
