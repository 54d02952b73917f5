import { createContext, type ComponentChildren } from 'preact';
import { useContext, useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useWindowEvent } from '../shared/hooks.ts';

export interface DialogProps {
  title: string;
  onClose(): void;
  children?: ComponentChildren;
}

/** Uses the browser's own modal dialog, which keeps the focus inside. `onEscape` takes the place of closing on Escape. */
export function Dialog({ title, onClose, onEscape = onClose, children }: DialogProps & { onEscape?(): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => queueMicrotask(() => opener?.focus({ preventScroll: true }));
  }, []);
  function escape(event: Event): void {
    event.preventDefault();
    onEscape();
  }
  // Browsers let a page refuse only the first `cancel` event, so the key itself is caught. A key that is kept down
  // after it opened the dialog must not confirm it.
  useWindowEvent('keydown', (event: KeyboardEvent) => {
    if (event.key === 'Escape') escape(event);
    else if (event.key === 'Enter' && event.repeat) event.preventDefault();
  });
  return (
    <dialog ref={dialog} aria-labelledby={id} onCancel={escape} onClose={onClose}>
      <div class="stack">
        <h2 id={id}>{title}</h2>
        {children}
      </div>
    </dialog>
  );
}

const ShowDialog = createContext<(dialog: ComponentChildren) => void>(() => {});

/** Shows the open dialog apart from its button, so that the dialog and its typing stay if the button goes away. */
export function DialogHost({ children }: { children: ComponentChildren }) {
  const [dialog, setDialog] = useState<ComponentChildren>();
  useWindowEvent('hashchange', () => setDialog(undefined));
  return (
    <ShowDialog.Provider value={setDialog}>
      {children}
      {dialog}
    </ShowDialog.Provider>
  );
}

export interface ButtonProps {
  label: string;
  look?: string;
  /** The key that presses the button. */
  shortcut?: string;
}

/** A button that opens a dialog. The dialog keeps the properties that it was opened with. */
export function Opens({
  label,
  look,
  shortcut,
  children,
}: ButtonProps & { children(close: () => void): ComponentChildren }) {
  const show = useContext(ShowDialog);
  return (
    <button
      type="button"
      class={look}
      aria-haspopup="dialog"
      aria-keyshortcuts={shortcut}
      onClick={() => show(children(() => show(undefined)))}
    >
      {label}
    </button>
  );
}
