import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { useAction } from '../shared/hooks.ts';
import { Failure } from './basics.tsx';

interface DialogProps {
  title: string;
  onClose(): void;
  children?: ComponentChildren;
}

/** Uses the browser's own modal dialog, which keeps the focus inside and closes on Escape. */
export function Dialog({ title, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => queueMicrotask(() => opener?.focus({ preventScroll: true }));
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <div class="stack">
        <h2 id={id}>{title}</h2>
        {children}
      </div>
    </dialog>
  );
}

interface ConfirmProps extends DialogProps {
  verb: string;
  danger?: boolean;
  disabled?: boolean;
  onConfirm(reason: string): Promise<unknown>;
}

/** A dialog that confirms an action and asks for a reason, which is recorded with it. */
export function Confirm({ title, verb, danger, disabled, onConfirm, onClose, children }: ConfirmProps) {
  const [reason, setReason] = useState('');
  const { busy, error, run } = useAction();
  return (
    <Dialog title={title} onClose={onClose}>
      <form
        class="stack"
        onSubmit={(event) => {
          event.preventDefault();
          run(() => onConfirm(reason.trim()).then(onClose));
        }}
      >
        {children}
        <label class="field">
          <span>Reason</span>
          <input
            autofocus
            required
            pattern=".*\S.*"
            maxLength={500}
            autocomplete="off"
            value={reason}
            onInput={(event) => setReason(event.currentTarget.value)}
          />
          <span class="muted small">Recorded with your name, and not sealed: leave personal data out.</span>
        </label>
        <Failure error={error} />
        <div class="row end">
          <button type="button" onClick={onClose}>
            Cancel
          </button>
          <button class={danger ? 'danger' : 'primary'} disabled={busy || disabled}>
            {busy ? 'Working…' : verb}
          </button>
        </div>
      </form>
    </Dialog>
  );
}

interface ButtonProps {
  label: string;
  look?: string;
}

/** A button that opens a dialog. */
export function Opens({ label, look, children }: ButtonProps & { children(close: () => void): ComponentChildren }) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button type="button" class={look} aria-haspopup="dialog" onClick={() => setOpen(true)}>
        {label}
      </button>
      {open && children(() => setOpen(false))}
    </>
  );
}

/** A button that asks for confirmation, in a dialog whose own button has the same label. */
export const ConfirmButton = ({ label, look, ...dialog }: ButtonProps & Omit<ConfirmProps, 'verb' | 'onClose'>) => (
  <Opens label={label} look={look}>
    {(close) => <Confirm {...dialog} verb={label} onClose={close} />}
  </Opens>
);

interface JsonFieldProps {
  label: string;
  value: string;
  optional?: boolean;
  onChange(value: string): void;
}

/** The text is sent as typed. Spell checking is off because some browsers do it on a server. */
export function JsonField({ label, value, optional, onChange }: JsonFieldProps) {
  return (
    <label class="field">
      <span>
        {label} <span class="muted">(JSON{optional && ', optional'})</span>
      </span>
      <textarea
        autofocus={!optional}
        required={!optional}
        rows={optional ? 3 : 8}
        spellcheck={false}
        autocapitalize="off"
        autocomplete="off"
        value={value}
        onInput={(event) => onChange(event.currentTarget.value)}
      />
    </label>
  );
}
