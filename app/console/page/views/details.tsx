import type { HoldDetail } from '../../../../src/oncall/api.ts';
import { dollars, tokensText, visible } from '../shared/format.ts';
import { Card, Facts, When } from '../parts/basics.tsx';
import { places } from '../shared/places.ts';

export function Details({ hold }: { hold: HoldDetail }) {
  const { id, origin, time, open, expiresAt, attempts, usage, cost, intentId, idempotencyKey, dropped } = hold;
  const code = (text?: string) => text && <code>{visible(text)}</code>;
  return (
    <Card title="Details">
      <Facts
        rows={{
          Id: code(id),
          Item: <a href={places.item({ itemRef: hold.itemRef })}>Its whole story</a>,
          Contract: hold.cause.contract && (
            <a href={places.contract(hold.cause.contract)}>{code(hold.cause.contract)}</a>
          ),
          Held: <When time={time} />,
          Expires: open && expiresAt && <When time={expiresAt} />,
          Topic: code(origin.topic),
          Partition: origin.partition,
          Offset: origin.offset,
          Attempts: attempts || undefined,
          Tokens: !!attempts && usage && tokensText(usage),
          Cost: !!cost && dollars(cost),
          Intent: code(intentId),
          'Idempotency key': code(idempotencyKey),
          'Too large to keep': dropped?.join(', '),
        }}
      />
    </Card>
  );
}
