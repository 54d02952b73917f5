import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { freePort, LOOPBACK } from '../../testing/stack/ports.ts';

export type TcpProxy = Awaited<ReturnType<typeof startProxy>>;

interface Link {
  client: Socket;
  server: Socket;
  /** Its replies are being dropped, so it can never be used again. */
  deaf: boolean;
}

/**
 * A TCP proxy that fails on demand, in front of `host:port` or a URL. Kafka clients go where the broker tells them,
 * so give the proxy's address to `advertise` in `startKafka`.
 */
export async function startProxy(target: string) {
  const url = new URL(target.includes('://') ? target : `tcp://${target}`);
  const targetHost = url.hostname;
  let targetPort = Number(url.port);
  const port = await freePort();
  url.host = `${LOOPBACK}:${port}`;

  const links = new Set<Link>();
  let stalled = false;
  let stopped = false;
  let swallowing: { after: (request: Buffer) => boolean; onSwallowed: () => void } | undefined;

  function drop(link: Link) {
    links.delete(link);
    link.client.destroy();
    link.server.destroy();
  }

  function forward(link: Link, from: Socket, to: Socket, passes: (chunk: Buffer) => boolean) {
    from.on('data', (chunk: Buffer) => {
      if (passes(chunk) && !to.write(chunk)) from.pause();
    });
    to.on('drain', () => stalled || from.resume());
    from.on('error', () => drop(link));
    from.on('close', () => to.end(() => drop(link)));
    if (stalled) from.pause();
  }

  const listener = createServer({ noDelay: true }, (client) => {
    const link = { client, server: connect({ host: targetHost, port: targetPort, noDelay: true }), deaf: false };
    links.add(link);
    forward(link, client, link.server, (request) => {
      if (swallowing?.after(request)) link.deaf = true;
      return true;
    });
    forward(link, link.server, client, () => {
      if (link.deaf) swallowing?.onSwallowed();
      return !link.deaf;
    });
  });
  const listen = () => once(listener.listen(port, LOOPBACK), 'listening');
  const sockets = () => [...links].flatMap(({ client, server }) => [client, server]);

  /** Closes the open connections. New ones work. */
  const cut = () => links.forEach(drop);

  /** Closes the open connections and the port, as a server that is down would. */
  async function refuse() {
    cut();
    if (listener.listening) await once(listener.close(), 'close');
  }

  await listen();
  return {
    port,
    address: url.host,
    /** The target's URL, with the proxy's address in it. */
    url: url.href,
    cut,
    refuse,
    stop: () => ((stopped = true), refuse()),

    /** New connections go to another port of the same host, as after a failover. */
    retarget: (to: number) => void (targetPort = to),

    /** Holds every byte in both directions until `heal`, on new connections too. */
    stall: () => {
      stalled = true;
      for (const socket of sockets()) socket.pause();
    },

    /**
     * Lets requests through and drops their replies, on each connection from the first request that `after` accepts.
     * Resolves when a reply has been dropped. On a connection with no earlier request pending, the server has then
     * done what the client will never hear of.
     */
    swallowReplies: (after: (request: Buffer) => boolean = () => true) =>
      new Promise<void>((onSwallowed) => (swallowing = { after, onSwallowed })),

    /** Ends every fault. Held bytes are delivered, and connections that lost replies are closed. */
    heal: async () => {
      stalled = false;
      swallowing = undefined;
      for (const link of links) if (link.deaf) drop(link);
      for (const socket of sockets()) socket.resume();
      if (!listener.listening && !stopped) await listen();
    },
  };
}
