import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';

/** Lighter than fetch, which leaves more of a small machine to the product. */
export async function post(url, body, signal) {
  const [response] = await once(request(url, { method: 'POST', signal }).end(JSON.stringify(body)), 'response');
  return { status: response.statusCode, body: await json(response) };
}
