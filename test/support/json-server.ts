import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

/** An HTTP server on loopback. `answer` returns `[status, body]`, and may take as long as it likes. */
export async function startJsonServer(answer) {
  const requests = [];
  async function respond(incoming, response) {
    const { method, headers } = incoming;
    const request = { method, headers, url: new URL(incoming.url, 'http://server'), body: await text(incoming) };
    requests.push(request);
    const [status, body] = await answer(request);
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  }
  const server = createServer((...exchange) => void respond(...exchange));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    close: () => (server.closeAllConnections(), new Promise((resolve) => server.close(resolve))),
  };
}
