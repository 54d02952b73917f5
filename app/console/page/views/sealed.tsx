import type { Bytes, Revealed } from '../../../../src/oncall/api.ts';
import { call } from '../shared/api.ts';
import { visible } from '../shared/format.ts';
import { useRole } from '../shared/hooks.ts';
import { Card, Facts, Json, Verbatim } from '../parts/basics.tsx';
import { ConfirmButton } from '../parts/dialog.tsx';

const shown = (bytes: Bytes | null) =>
  bytes ? `${bytes.text}${bytes.encoding === 'base64' ? ' (base64)' : ''}` : '(none)';

function Content({ revealed: { key, headers, value, principal, corrected, answers } }: { revealed: Revealed }) {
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

interface Props {
  id: string;
  revealed?: Revealed;
  onChange(revealed?: Revealed): void;
}

export function Sealed({ id, revealed, onChange }: Props) {
  const mayReveal = useRole('reveal');
  const reveal = (
    <ConfirmButton
      label="Reveal"
      title="Reveal the sealed content"
      onConfirm={(reason) => call('reveal', { id, reason }).then(onChange)}
    >
      <p class="muted">It may hold personal data. It stays on the screen until you hide it or leave this hold.</p>
    </ConfirmButton>
  );
  return (
    <Card
      title="Sealed content"
      aside={revealed ? <button onClick={() => onChange()}>Hide</button> : mayReveal && reveal}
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
