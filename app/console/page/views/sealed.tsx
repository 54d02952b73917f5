import { useState } from 'preact/hooks';
import type { Bytes, Revealed } from '../../../../src/oncall/api.ts';
import { call } from '../shared/api.ts';
import { visible } from '../shared/format.ts';
import { useRole } from '../shared/hooks.ts';
import { Card, Facts, Json, Verbatim } from '../parts/basics.tsx';
import { ConfirmButton } from '../parts/confirm.tsx';

const shown = (bytes: Bytes | null) =>
  bytes ? `${bytes.text}${bytes.encoding === 'base64' ? ' (base64)' : ''}` : '(none)';

function Content({
  revealed: { key, headers, value, principal, corrected, supplied, answers },
}: {
  revealed: Revealed;
}) {
  return (
    <>
      <Facts
        rows={{
          Key: <code>{visible(shown(key))}</code>,
          Principal: principal && visible(principal),
          Headers:
            headers.length > 0 &&
            headers.map((header) => (
              <p>
                <code>{visible(`${header.name}: ${shown(header.value)}`)}</code>
              </p>
            )),
        }}
      />
      <Verbatim text={shown(value)} label="Original value" />
      {corrected && (
        <>
          <p class="muted">As corrected</p>
          <Json text={corrected} label="Corrected value" />
        </>
      )}
      {supplied && (
        <>
          <p class="muted">What the hold was closed with</p>
          <Json text={supplied} label="Supplied value" />
        </>
      )}
      {answers.map(({ stopReason, content }, index) => (
        <details open={index === answers.length - 1}>
          <summary>
            Answer {index + 1}, which stopped with {visible(stopReason)}
          </summary>
          <Json text={content} label={`Answer ${index + 1}`} />
        </details>
      ))}
    </>
  );
}

/** A hold's sealed content. It is kept in memory only, for as long as the hold's page is open. */
export function useReveal(id: string) {
  const [revealed, setRevealed] = useState<Revealed>();
  return {
    revealed,
    show: (reason: string) => call('reveal', { id, reason }).then(setRevealed),
    hide: () => setRevealed(undefined),
  };
}

export type Reveal = ReturnType<typeof useReveal>;

export const RevealButton = ({
  label,
  usualReason,
  reveal,
}: {
  label: string;
  usualReason?: string;
  reveal: Reveal;
}) => (
  <ConfirmButton label={label} title="Reveal the sealed content" usualReason={usualReason} onConfirm={reveal.show}>
    <p class="muted">It may hold personal data. It stays on the screen until you hide it or leave this hold.</p>
  </ConfirmButton>
);

export function Sealed({ reveal }: { reveal: Reveal }) {
  const { revealed, hide } = reveal;
  const mayReveal = useRole('reveal');
  return (
    <Card
      title="Sealed content"
      aside={
        revealed ? <button onClick={hide}>Hide</button> : mayReveal && <RevealButton label="Reveal" reveal={reveal} />
      }
    >
      {revealed ? (
        <Content revealed={revealed} />
      ) : (
        <p class="muted">
          The original record and the model’s answers.{' '}
          {mayReveal ? 'Each reveal goes on the record.' : 'Seeing them takes the reveal role.'}
        </p>
      )}
    </Card>
  );
}
