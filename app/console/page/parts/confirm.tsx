import { useRef, useState } from 'preact/hooks';
import { verdictText } from '../../../wording/holds.ts';
import { useAction, useApi } from '../shared/hooks.ts';
import { Failure, Message } from './basics.tsx';
import { Dialog, Opens, type ButtonProps, type DialogProps } from './dialog.tsx';
import { verdictOn } from './holds.tsx';

interface ConfirmProps extends DialogProps {
  verb: string;
  danger?: boolean;
  disabled?: boolean;
  /** The hold that the action closes. If someone else closes it first, the dialog stays open and says so. */
  holdId?: string;
  /** What is recorded if no reason is typed. Without it, a reason is required. */
  usualReason?: string;
  onConfirm(reason: string): Promise<unknown>;
}

/** A dialog that confirms an action and asks for a reason, which is recorded with it. */
export function Confirm(props: ConfirmProps) {
  const { title, verb, danger, disabled, holdId, usualReason, onConfirm, onClose, children } = props;
  const [reason, setReason] = useState('');
  const reasonField = useRef<HTMLInputElement>(null);
  const [typing, setTyping] = useState<'begun' | 'escaped'>();
  const { busy, error, run } = useAction();
  const hold = useApi(holdId ? 'show' : undefined, { id: holdId ?? '' }, 1000).data;
  const verdict = !busy && hold && verdictOn(hold);
  const cannotSend = Boolean(disabled || verdict);
  const leave = verdict ? 'Close' : 'Cancel';

  function escape(): void {
    if (busy) return;
    if (typing) setTyping('escaped');
    else onClose();
  }
  return (
    <Dialog title={title} onClose={onClose} onEscape={escape}>
      <form
        class="stack"
        noValidate
        onInput={() => setTyping('begun')}
        onSubmit={(event) => {
          event.preventDefault();
          // The server says that the reason is missing. In a long form, its field may also be out of sight.
          if (!usualReason && !reason.trim()) reasonField.current?.focus();
          if (!cannotSend) run(() => onConfirm(reason.trim() || (usualReason ?? '')).then(onClose));
        }}
      >
        {children}
        <label class="field">
          <span>Reason, for the record {usualReason && <span class="muted">(optional)</span>}</span>
          <input
            ref={reasonField}
            autofocus={!usualReason}
            required={!usualReason}
            maxLength={500}
            autocomplete="off"
            value={reason}
            onInput={(event) => setReason(event.currentTarget.value)}
          />
          <span class="muted small">Anyone here can read it, with your name. Leave personal data out.</span>
        </label>
        <div class="stack tight outcome">
          {verdict ? (
            <Message tone="bad" text={`This was closed while you had it open. ${verdictText(verdict)}.`} />
          ) : (
            <Failure error={error} />
          )}
          <div role="status">
            {typing === 'escaped' && (
              <Message tone="plain" text={`What you typed is still here. Press ${leave} to drop it.`} />
            )}
          </div>
          <div class="row end">
            {/* A request that has been sent cannot be called back, so there is nothing to cancel. */}
            {!busy && (
              <button type="button" onClick={onClose}>
                {leave}
              </button>
            )}
            <button
              class={danger ? 'danger' : 'primary'}
              autofocus={Boolean(usualReason)}
              aria-disabled={busy}
              disabled={cannotSend}
            >
              {busy ? 'Working…' : verb}
            </button>
          </div>
        </div>
      </form>
    </Dialog>
  );
}

/** A button that asks for confirmation, in a dialog whose own button has the same label. */
export const ConfirmButton = ({
  label,
  look,
  shortcut,
  ...dialog
}: ButtonProps & Omit<ConfirmProps, 'verb' | 'onClose'>) => (
  <Opens label={label} look={look} shortcut={shortcut}>
    {(close) => <Confirm {...dialog} verb={label} onClose={close} />}
  </Opens>
);
