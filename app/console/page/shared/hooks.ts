import { createContext } from 'preact';
import { useContext, useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { DeskRole, Operator } from '../../../../src/oncall/api.ts';
import type { Api } from '../../routes.ts';
import { call, type ApiError, type Input, type Output } from './api.ts';

const LATE_MS = 4000;

export const OperatorContext = createContext<Operator>({ actor: '', roles: [] });

export const useRole = (role: DeskRole) => useContext(OperatorContext).roles.includes(role);

export function useWindowEvent<Heard extends Event>(name: string, listener: (event: Heard) => void): void {
  const latest = useRef(listener);
  latest.current = listener;
  useLayoutEffect(() => {
    const listen = (event: Event) => latest.current(event as Heard);
    addEventListener(name, listen);
    return () => removeEventListener(name, listen);
  }, [name]);
}

/** Makes everything on the page load again now. */
export const refresh = () => void dispatchEvent(new Event('refresh'));

export interface Loaded<Data> {
  /** The last good answer. It stays while later requests fail. */
  data?: Data;
  error?: ApiError;
  /** The latest request has had no answer for a while, so `data` may no longer be true. */
  isLate?: boolean;
}

/**
 * Polls a route while the tab is visible, or loads it once if `everyMs` is 0. When the input changes, the data for the
 * old input is dropped at once.
 */
export function useApi<Name extends keyof Api>(
  name: Name | undefined,
  input: Input<Name>,
  everyMs = 3000,
): Loaded<Output<Name>> {
  const key = JSON.stringify([name, input]);
  const [state, setState] = useState<Loaded<Output<Name>> & { key?: string }>({});
  const [round, setRound] = useState(0);
  useWindowEvent('refresh', () => (everyMs > 0 || state.error) && setRound((count) => count + 1));
  useEffect(() => {
    let timer: number | undefined;
    const unwanted = new AbortController();
    async function load(): Promise<void> {
      if (!name) return;
      timer = window.setTimeout(() => setState((before) => ({ ...before, isLate: true })), LATE_MS);
      const result = await call(name, input, unwanted.signal).then(
        (data) => ({ data }),
        (error: ApiError) => ({ error }),
      );
      if (unwanted.signal.aborted) return;
      clearTimeout(timer);
      setState((before) => ({ key, data: before.key === key ? before.data : undefined, ...result }));
      if (everyMs > 0 && !document.hidden) timer = window.setTimeout(() => void load(), everyMs);
    }
    void load();
    return () => {
      unwanted.abort();
      clearTimeout(timer);
    };
  }, [key, round, everyMs]);
  return state.key === key ? state : { isLate: state.isLate };
}

/** Runs one request at a time, and keeps its error so that the page can show it. */
export function useAction() {
  const [state, setState] = useState<{ busy?: boolean; error?: ApiError }>({});
  function run(work: () => Promise<unknown>): void {
    if (state.busy) return;
    setState({ busy: true });
    work()
      .then(
        () => setState({}),
        (error: ApiError) => setState({ error }),
      )
      .finally(refresh);
  }
  return { ...state, run };
}
