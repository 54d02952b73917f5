import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo, ListenOptions } from 'node:net';
import { UsageError } from '../core/errors.ts';

/** `explain` words a failure from the system's code for it, such as EADDRINUSE. */
export async function listen(
  server: Server,
  options: ListenOptions,
  explain: (code?: string) => string,
): Promise<AddressInfo> {
  try {
    await once(server.listen(options), 'listening');
  } catch (cause) {
    throw new UsageError(explain((cause as NodeJS.ErrnoException).code), { cause });
  }
  return server.address() as AddressInfo;
}

/** Cuts open connections too, which `close` alone would wait for. */
export async function stopListening(server: Server): Promise<void> {
  if (!server.listening) return;
  const closed = once(server.close(), 'close');
  server.closeAllConnections();
  await closed;
}
