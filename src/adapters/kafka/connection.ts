import net from 'node:net';
import tls from 'node:tls';
import { networkCode, UsageError } from '../../core/errors.ts';
import type { Log } from '../../core/health.ts';
import { unlessAborted } from '../../core/waiting.ts';
import { KafkaFault } from './faults.ts';
import { handshake, type Send } from './kafkajs.ts';
import { loginFor } from './login.ts';
import { withoutPrefix, withPrefix } from './mirror-names.ts';
import type { Api, Reply, Request } from './protocol.ts';
import type { Address, KafkaSettings } from './settings.ts';

const HANDSHAKE_MS = 5000;
const REPLY_MS = 10_000;

export function addressText({ host, port }: Address): string {
  return net.isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

/** A connection to one broker. Any failure or timeout closes it for good, so that a stalled socket is never reused. */
export class Connection {
  readonly #ended = new AbortController();
  readonly #settings: KafkaSettings;
  readonly #at: string;
  readonly #send: Promise<Send>;
  #throttledUntil = -Infinity;
  #socket: net.Socket | undefined;
  #stage: 'connecting' | 'handshaking' | 'connected' | 'working' = 'connecting';

  constructor(address: Address, settings: KafkaSettings, log: Log) {
    this.#settings = settings;
    this.#at = `Kafka at ${addressText(address)}`;
    const socketFactory = ({ onConnect }: { onConnect: () => void }) => this.#openSocket(address, onConnect);
    this.#send = this.#withTimeout(
      HANDSHAKE_MS,
      handshake({ address, clientId: settings.clientId, sasl: loginFor(settings.sasl), log, socketFactory }),
    );
    this.#send.then(
      () => (this.#stage = 'connected'),
      () => {},
    );
  }

  get ended(): boolean {
    return this.#ended.signal.aborted;
  }

  get working(): boolean {
    return this.#stage === 'working' && !this.ended;
  }

  /** How much longer the broker has told this client to wait. kafkajs delays the requests that are made meanwhile. */
  get throttledMs(): number {
    return this.ended ? 0 : Math.max(0, this.#throttledUntil - performance.now());
  }

  get throttling(): KafkaFault {
    const message = `${this.#at} is throttling this client, which waits as it is told. Raise the client's quota.`;
    return new KafkaFault('THROTTLED', message, true);
  }

  /** `maxWaitMs` extends the timeout for a request that the broker is meant to delay, such as a long poll. */
  async send<Name extends keyof Api>(name: Name, request: Request<Name>, maxWaitMs = 0): Promise<Reply<Name>> {
    const send = await this.#send;
    const { mirrorPrefix: prefix } = this.#settings;
    const sending = send(name, prefix ? withPrefix(request, prefix) : request);
    const reply = await this.#withTimeout(maxWaitMs + REPLY_MS, sending);
    this.#stage = 'working';
    const { clientSideThrottleTime: waitMs = 0 } = reply;
    if (waitMs > 0) this.#throttledUntil = Math.max(this.#throttledUntil, performance.now() + waitMs);
    return prefix ? withoutPrefix(reply, prefix) : reply;
  }

  end(fault = new KafkaFault('CONNECTION', `The connection to ${this.#at} was closed from this side.`, true)): void {
    this.#ended.abort(fault);
    // The socket is destroyed with an error because kafkajs clears its timers only when it sees one.
    this.#socket?.destroy(fault);
  }

  #openSocket({ host, port }: Address, onConnect: () => void): net.Socket {
    const connected = () => {
      this.#stage = 'handshaking';
      onConnect();
    };
    const socket = this.#settings.tls
      ? tls.connect({ host, port, servername: net.isIP(host) ? undefined : host, ...this.#settings.tls }, connected)
      : net.connect({ host, port }, connected);
    socket.on('error', (error) => this.end(this.#explain(error)));
    socket.on('end', () => this.end(this.#dropped()));
    // An idle socket should not keep the process alive. During a request, the timeout's timer does that.
    return (this.#socket = socket.setNoDelay(true).setKeepAlive(true, 60_000).unref());
  }

  async #withTimeout<T>(ms: number, work: Promise<T>): Promise<T> {
    const expire = () => {
      // The time for which a broker throttles does not count, because it reads no request until that is over.
      const leftMs = this.#throttledUntil + ms - performance.now();
      if (leftMs > 0) timer = setTimeout(expire, leftMs);
      else this.end(this.#unreachable(`no answer in ${Math.round(ms / 1000)} s`));
    };
    let timer = setTimeout(expire, ms);
    try {
      return await unlessAborted(work, this.#ended.signal);
    } catch (error) {
      this.end(this.#explain(error));
      throw this.#ended.signal.reason;
    } finally {
      clearTimeout(timer);
    }
  }

  #unreachable(cause: string): KafkaFault {
    const remedy = "Check that it is up, KAFKA_BROKERS, and the broker's advertised.listeners.";
    return new KafkaFault('CONNECTION', `Cannot reach ${this.#at} (${cause}). ${remedy}`, true);
  }

  /** A broker gives no reason when it drops a client with wrong TLS or SASL settings, so we guess from the stage. */
  #dropped(): KafkaFault {
    const { tls: secure, sasl } = this.#settings;
    let remedy = 'Check that it is up.';
    if (this.#stage === 'connecting' && secure) remedy += ' If this port does not use TLS, unset KAFKA_TLS.';
    if (this.#stage === 'handshaking' && secure) remedy += ' If it asks for a client certificate, set KAFKA_TLS_CERT.';
    if (this.#stage === 'handshaking' && !secure) remedy += ' If this port uses TLS, set KAFKA_TLS=true.';
    if (this.#stage === 'connected' && !sasl) remedy += ' If this port uses SASL, set KAFKA_SASL_MECHANISM.';
    return new KafkaFault('CONNECTION', `${this.#at} closed the connection. ${remedy}`, true);
  }

  #explain(error: unknown): KafkaFault {
    if (error instanceof KafkaFault) return error;
    if (error instanceof UsageError) return new KafkaFault('LOGIN', error.message);
    const network = networkCode(error);
    if (network) return network === 'ECONNRESET' || network === 'EPIPE' ? this.#dropped() : this.#unreachable(network);

    const { name, type, code } = error as Error & { type?: string; code?: unknown };
    const mechanism = this.#settings.sasl?.mechanism;
    const login = (why: string) => new KafkaFault('LOGIN', `${this.#at} ${why}.`);
    if (type === 'UNSUPPORTED_SASL_MECHANISM' || type === 'ILLEGAL_SASL_STATE') {
      return login(`does not offer SASL ${mechanism} on this port. Check KAFKA_SASL_MECHANISM and the port`);
    }
    if (type === 'SASL_AUTHENTICATION_FAILED' || name === 'KafkaJSSASLAuthenticationError') {
      return login(`refused the SASL ${mechanism} login. Check ${this.#settings.sasl?.toCheck}`);
    }
    if (this.#settings.tls && typeof code === 'string' && this.#stage !== 'working') {
      const remedy = code.includes('ALERT')
        ? 'Set KAFKA_TLS_CERT and KAFKA_TLS_KEY to a certificate that the broker trusts'
        : "Check that the port uses TLS, that KAFKA_TLS_CA signed the broker's certificate, and that it names this host";
      return login(`failed the TLS handshake (${code}). ${remedy}`);
    }
    const remedy = 'Check that it is Kafka 2.3 or later.';
    return new KafkaFault('CONNECTION', `${this.#at} gave an answer that could not be used (${name}). ${remedy}`, true);
  }
}
