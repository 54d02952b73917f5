import type { ComponentChildren } from 'preact';
import { layOut, relative, visible } from '../shared/format.ts';
import { refresh, type Loaded } from '../shared/hooks.ts';

export type Tone = 'accent' | 'good' | 'warn' | 'bad' | 'info' | 'plain';

interface Parent {
  children?: ComponentChildren;
}

export const Badge = ({ tone, children }: Parent & { tone: Tone }) => <span class={`badge ${tone}`}>{children}</span>;

export const When = ({ time }: { time: string }) => (
  <time dateTime={time} title={time}>
    {relative(time)}
  </time>
);

/** Shows text between backticks as code, which is how the product's messages mark commands. */
export const Prose = ({ text }: { text: string }) => (
  <>
    {visible(text)
      .split('`')
      .map((part, index) => (index % 2 ? <code>{part}</code> : part))}
  </>
);

export const Verbatim = ({ text, label }: { text: string; label: string }) => (
  <pre role="group" aria-label={label} tabIndex={0}>
    {visible(text)}
  </pre>
);

export const Json = ({ text, label }: { text: string; label: string }) => (
  <Verbatim text={layOut(text)} label={label} />
);

export function Notice({ tone, action, children }: Parent & { tone: Tone; action?: ComponentChildren }) {
  return (
    <div class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : undefined}>
      <div>{children}</div>
      {action}
    </div>
  );
}

/** Shows one of the product's own messages, or nothing if there is none. */
export function Message({ tone, text, action }: { tone: Tone; text?: string; action?: ComponentChildren }) {
  if (!text) return null;
  return (
    <Notice tone={tone} action={action}>
      <Prose text={text} />
    </Notice>
  );
}

export function Failure({ error, retry }: { error?: Error; retry?: boolean }) {
  const button = (
    <button type="button" onClick={refresh}>
      Try again
    </button>
  );
  return <Message tone="bad" text={error?.message} action={retry && button} />;
}

export const Loading = ({ text = 'Loading…' }) => (
  <p class="loading" role="status">
    {text}
  </p>
);

export function Empty({ title, children }: Parent & { title: string }) {
  return (
    <div class="card empty good">
      <svg viewBox="0 0 24 24" aria-hidden="true">
        <circle cx="12" cy="12" r="10" />
        <path d="m8 12.500 2.800 2.800L16 9.500" />
      </svg>
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

/** Shows a loading message until there is data or an error. */
export function Await<Data>({ loaded, children }: { loaded: Loaded<Data>; children(data: Data): ComponentChildren }) {
  const { data, error } = loaded;
  return (
    <>
      {/* An outage is announced at the top of the page, and again only where there is nothing else to show. */}
      {(error?.status !== 0 || data === undefined) && <Failure error={error} retry />}
      {data !== undefined ? children(data) : !error && <Loading />}
    </>
  );
}

export function Heading({ title, about, children }: Parent & { title: ComponentChildren; about?: ComponentChildren }) {
  return (
    <div class="row apart">
      <div>
        <h1>{title}</h1>
        {about && <p class="muted">{about}</p>}
      </div>
      <div class="row">{children}</div>
    </div>
  );
}

export function Card({ title, aside, children }: Parent & { title: string; aside?: ComponentChildren }) {
  return (
    <section class="card stack tight" aria-label={title}>
      <div class="row apart">
        <h2>{title}</h2>
        {aside}
      </div>
      {children}
    </section>
  );
}

/** Rows without a value are left out. */
export function Facts({ rows }: { rows: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(rows)
        .filter(([, value]) => value || value === 0)
        .map(([name, value]) => (
          <>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </>
        ))}
    </dl>
  );
}

export function Meter({ parts, total }: { parts: [Tone, number][]; total: number }) {
  return (
    <div class="meter" aria-hidden="true">
      {parts.map(([tone, count]) => (
        <span class={tone} style={{ width: `${total > 0 ? (count / total) * 100 : 0}%` }} />
      ))}
    </div>
  );
}
