import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo, ListenOptions } from 'node:net';
import { UsageError } from '../core/errors.ts';

/** Starts listening. On failure, `explain` turns the system's error code, such as EADDRINUSE, into the message. */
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

/** Stops the server and drops its open connections, which `close` alone would wait for. */
export async function stopListening(server: Server): Promise<void> {
  if (!server.listening) return;
  const closed = once(server.close(), 'close');
  server.closeAllConnections();
  await closed;
}
