import { createHmac } from 'node:crypto';
import { demand } from '../core/options.ts';

const SECRET = /^whsec_([A-Za-z0-9+/]{32,}={0,2})$/;

// The errors here never quote a value, because URLs and secrets may contain credentials.

export function readUrl(given: string | undefined, where: string, name: string, loginAdvice = 'Remove it.'): URL {
  const url = URL.parse(given ?? '');
  demand(url && /^https?:$/.test(url.protocol), where, `${name} must be an http:// or https:// address.`);
  demand(!url.username && !url.password, where, `${name} has a login in it. ${loginAdvice}`);
  return url;
}

/** Returns a function that gives a request's Standard Webhooks headers. Each of the secrets signs every request. */
export function webhookSigner(given: unknown, where: string): (id: string, body: string) => Record<string, string> {
  const encoded = [given].flat().map((secret) => SECRET.exec(String(secret))?.[1] ?? '');
  const advice = 'Make one with: echo "whsec_$(openssl rand -base64 32)"';
  const isValid = encoded.length > 0 && !encoded.includes('');
  demand(isValid, where, `secret must be "whsec_" and at least 24 bytes in base64. ${advice}`);
  const secrets = encoded.map((secret) => Buffer.from(secret, 'base64'));
  return (id, body) => {
    const timestamp = String(Math.floor(Date.now() / 1000));
    const sign = (secret: Buffer) => createHmac('sha256', secret).update(`${id}.${timestamp}.${body}`).digest('base64');
    const signature = secrets.map((secret) => `v1,${sign(secret)}`).join(' ');
    return { 'webhook-id': id, 'webhook-timestamp': timestamp, 'webhook-signature': signature };
  };
}
