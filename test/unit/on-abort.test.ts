import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import { onAbort } from '../../src/core/waiting.ts';

test('a signal that lives on does not keep its first callback once that is cancelled', async () => {
  const { signal } = new AbortController();
  const kept = (() => {
    const callback = () => signal.aborted;
    onAbort(signal, callback)();
    return new WeakRef(callback);
  })();
  await new Promise(setImmediate);
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  expect([kept.deref(), signal.aborted]).toEqual([undefined, false]);
});
