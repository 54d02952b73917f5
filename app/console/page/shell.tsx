import { useEffect, useRef, useState } from 'preact/hooks';
import type { Status } from '../../status.ts';
import { token, type Output } from './shared/api.ts';
import { whole } from './shared/format.ts';
import { useApi, useWindowEvent, type Loaded } from './shared/hooks.ts';
import { Shortcuts } from './keyboard.tsx';
import { Badge, Failure } from './parts/basics.tsx';
import { places, readPlace } from './shared/places.ts';
import { Approvals } from './views/approvals.tsx';
import { AuditView } from './views/audit.tsx';
import { CauseView, DeadLetters } from './views/dead-letters.tsx';
import { LastVerdict } from './views/history.tsx';
import { HoldView } from './views/hold.tsx';
import { Jobs } from './views/jobs.tsx';
import { Overview } from './views/overview.tsx';
import { ContractView, ItemView, Search } from './views/story.tsx';

const TABS = [
  { section: '', title: 'Overview', href: places.overview },
  { section: 'dead-letters', title: 'Dead letters', href: places.deadLetters(), queue: 'deadLetters', tone: 'bad' },
  { section: 'approvals', title: 'Approvals', href: places.approvals(), queue: 'approvals', tone: 'warn' },
  { section: 'audit', title: 'Audit', href: places.audit() },
] as const;

function switchTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  dataset.theme = isDark ? 'light' : 'dark';
  localStorage.setItem('intentgate-theme', dataset.theme);
}

function View({ hash, status }: { hash: string; status: Loaded<Status> }) {
  const { section, kind, id, listing, item, audit } = readPlace(hash);
  if (kind === 'contracts' && id) return <ContractView hash={id} />;
  if (section === 'items') return <ItemView key={hash} query={item} />;
  if (section === 'audit') return <AuditView filter={audit} />;
  if (kind === 'holds' && id) return <HoldView id={id} listing={listing} />;
  if (kind === 'causes' && id) return <CauseView id={id} listing={listing} />;
  if (section === 'dead-letters') return <DeadLetters since={listing.since} />;
  return section === 'approvals' ? <Approvals listing={listing} /> : <Overview status={status} />;
}

export function Shell({ session: { operator, pipeline } }: { session: Output<'session'> }) {
  const [hash, setHash] = useState(location.hash);
  const main = useRef<HTMLElement>(null);
  const status = useApi('status', {}, 2000);
  const current = TABS.find(({ section }) => section === readPlace(hash).section);
  const { kind, id, last } = readPlace(hash);
  const [path] = hash.split('?');
  useWindowEvent('hashchange', () => setHash(location.hash));
  useEffect(() => {
    document.title = `${current?.title ?? 'Item'} · ${pipeline} · intentgate`;
    if (!document.activeElement?.matches('dialog *, main *')) main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);

  return (
    <>
      <header class="top">
        <div>
          <div class="brand">
            <img src="icon.svg" alt="intentgate" width={24} height={24} />
            <span>{pipeline}</span>
          </div>
          <nav>
            {TABS.map((tab) => {
              const open = 'queue' in tab ? status.data?.holds[tab.queue].open : undefined;
              return (
                <a href={tab.href} aria-current={tab === current ? 'page' : undefined}>
                  {tab.title}
                  {'tone' in tab && open ? <Badge tone={tab.tone}>{whole(open)}</Badge> : null}
                </a>
              );
            })}
          </nav>
          <Search />
          <div class="account">
            <span class="wide-only" title={`Roles: ${operator.roles.join(', ')}`}>
              {operator.actor}
            </span>
            {operator.roles.length === 1 && <Badge tone="plain">view only</Badge>}
            <Shortcuts places={TABS.map(({ href }) => href)} />
            <button class="quiet" onClick={switchTheme}>
              Theme
            </button>
            <button class="quiet" onClick={() => token.set(null)}>
              Sign out
            </button>
          </div>
        </div>
      </header>
      <main class="stack" ref={main} tabIndex={-1}>
        {status.error?.status === 0 && <Failure error={status.error} retry />}
        <Jobs withEnded={current?.section === 'dead-letters'} holdId={kind === 'holds' ? id : undefined} />
        {last && <LastVerdict id={last} />}
        <View key={path} hash={hash} status={status} />
      </main>
    </>
  );
}
