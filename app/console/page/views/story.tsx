// The search box, an item's story, and what a contract stands for.
import { useState } from 'preact/hooks';
import type { ItemStory, StoryCall } from '../../../../src/oncall/story-api.ts';
import { CALL_WORDS, NO_SUCH_ITEM, STATE_WORDS } from '../../../wording/story.ts';
import { Await, Badge, Card, Facts, Heading, Json, Message, Verbatim, When, type Tone } from '../parts/basics.tsx';
import { ConfirmButton } from '../parts/confirm.tsx';
import { Fields } from '../parts/fields.tsx';
import { call } from '../shared/api.ts';
import { dollars, labelOf, tokensText, visible } from '../shared/format.ts';
import { useApi, useRole } from '../shared/hooks.ts';
import { places } from '../shared/places.ts';
import { Timeline } from './history.tsx';

const TONES: Partial<Record<ItemStory['state'] | StoryCall['status'], Tone>> = {
  done: 'good',
  ok: 'good',
  held: 'warn',
  unknown: 'warn',
  failed: 'bad',
  error: 'bad',
};

export function Search() {
  const [id, setId] = useState('');
  return (
    <form
      role="search"
      class="search"
      onSubmit={(event) => {
        event.preventDefault();
        if (id.trim()) location.hash = places.item({ itemId: id.trim() });
      }}
    >
      <input
        type="search"
        aria-label="Find an item by its id"
        placeholder="Find an item by its id"
        autocomplete="off"
        value={id}
        onInput={(event) => setId(event.currentTarget.value)}
      />
    </form>
  );
}

const code = (text?: string) => text && <code>{visible(text)}</code>;

function Call({ call: { tool, status, time, holdId, input, result, message, ...ids } }: { call: StoryCall }) {
  return (
    <li class="stack tight">
      <h3 class="row">
        {tool ? visible(labelOf(tool)) : 'A call'} <Badge tone={TONES[status] ?? 'plain'}>{CALL_WORDS[status]}</Badge>
      </h3>
      <Facts
        rows={{
          Ended: time && <When time={time} />,
          Code: code(ids.code),
          'Dead letter': holdId && <a href={places.hold('deadLetters', holdId)}>Open the dead letter</a>,
          Input: input && <Fields json={input} />,
          Result: result && <Fields json={result} />,
          'The handler said': message && visible(message),
          Intent: code(ids.intentId),
          'First made by': code(ids.duplicateOf),
        }}
      />
    </li>
  );
}

function Story({ story }: { story: ItemStory }) {
  const { state, shown, decision, decidedAt, calls, holds, history, origin, contract, usage, cost } = story;
  const open = holds.filter((hold) => hold.open);
  return (
    <div class="with-aside">
      <div class="stack">
        <Card title="The item" aside={<Badge tone={TONES[state] ?? 'plain'}>{STATE_WORDS[state]}</Badge>}>
          {shown !== '{}' && <Fields json={shown} />}
          <Message tone="warn" text={story.stalled} />
          {open.map(({ queue, id, cause }) => (
            <a href={places.hold(queue, id)}>
              Open its {queue === 'approvals' ? 'approval' : 'dead letter'}: {code(cause.code)}
            </a>
          ))}
        </Card>
        {decision && (
          <Card title="Decision" aside={decidedAt && <When time={decidedAt} />}>
            <Fields json={decision} />
          </Card>
        )}
        {calls.length > 0 && (
          <Card title="Calls">
            <ol class="steps">
              {calls.map((each) => (
                <Call call={each} />
              ))}
            </ol>
          </Card>
        )}
      </div>
      <div class="stack">
        <Card title="Details">
          <Facts
            rows={{
              Model: code(story.model),
              Contract: contract && <a href={places.contract(contract)}>{code(contract)}</a>,
              Attempts: story.attempts || undefined,
              Tokens: !!story.attempts && usage && tokensText(usage),
              Cost: !!cost && dollars(cost),
              Topic: code(origin?.topic),
              Partition: origin?.partition,
              Offset: origin?.offset,
              Ref: code(story.itemRef),
            }}
          />
        </Card>
        {history.length > 0 && <Timeline history={history} />}
      </div>
    </div>
  );
}

export function ItemView({ query }: { query: { itemId?: string; itemRef?: string } }) {
  const loaded = useApi('story', query, 2000);
  const [revealed, setRevealed] = useState<ItemStory[]>();
  const mayReveal = useRole('reveal') && Boolean(loaded.data?.length);
  return (
    <>
      <Heading
        title={<span class="text">{query.itemId ? `Item ${visible(query.itemId)}` : 'An item’s story'}</span>}
        about={!revealed && 'Decisions and results give only their types and lengths until they are revealed.'}
      >
        {revealed && <button onClick={() => setRevealed(undefined)}>Hide</button>}
        {!revealed && mayReveal && (
          <ConfirmButton
            label="Reveal"
            title="Reveal the decision, inputs and results"
            onConfirm={(reason) => call('revealStory', { ...query, reason }).then(setRevealed)}
          >
            <p class="muted">They may have personal data, and stay on the screen until you hide them or leave.</p>
          </ConfirmButton>
        )}
      </Heading>
      <Await loaded={revealed ? { data: revealed } : loaded}>
        {(stories) => (
          <>
            <Message tone="plain" text={stories.length === 0 ? NO_SUCH_ITEM : undefined} />
            <Message tone="warn" text={stories.length > 1 ? `${stories.length} items have this id.` : undefined} />
            {stories.map((story) => (
              <Story key={story.itemRef} story={story} />
            ))}
          </>
        )}
      </Await>
    </>
  );
}

export function ContractView({ hash }: { hash: string }) {
  return (
    <Await loaded={useApi('contract', { hash }, 0)}>
      {(contract) => (
        <>
          <Heading title={<>Contract {code(contract.hash)}</>} about="What the model was told, and had to fit." />
          <Card
            title="Instructions"
            aside={<Badge tone="plain">{contract.isCurrent ? 'current' : 'another deploy'}</Badge>}
          >
            <Facts
              rows={{
                Model: code(contract.model),
                'First seen': contract.firstSeen && <When time={contract.firstSeen} />,
              }}
            />
            <Verbatim text={contract.instructions} label="The instructions" />
          </Card>
          <Card title="Schemas">
            <Json text={contract.schemas} label="The schemas" />
          </Card>
          {contract.samplePrompts && (
            <Card title="Prompts for sample items">
              <Json text={contract.samplePrompts} label="The prompts" />
            </Card>
          )}
        </>
      )}
    </Await>
  );
}
