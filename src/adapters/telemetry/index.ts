import {
  context,
  INVALID_SPANID,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  type Attributes,
  type Span,
} from '@opentelemetry/api';
import { costOfAnswer } from '../../core/cost.ts';
import type { Handler } from '../../core/execute/definition.ts';
import { headerText, type Message } from '../../core/message.ts';
import type { Answer } from '../../core/model.ts';
import type { Pipeline } from '../../core/pipeline/index.ts';
import type { RequestEvent } from '../claude/index.ts';
import { describeError } from '../describe-error.ts';
import { declaredTool, type Observer, type OutcomeEvent } from './events.ts';
import { formatTraceparent, newTrace, parseTraceparent } from './traceparent.ts';

export type { OutcomeEvent };

/** Trace headers for outgoing records. `tracestate` and `baggage` are not passed on, as they can contain any text. */
export type TraceHeaders = Record<string, string>;

/**
 * Reports a worker's activity to its observers, and as spans that follow OpenTelemetry's messaging and GenAI
 * conventions. Attributes are only names from the pipeline's definition, fixed codes and numbers. Exceptions are never
 * recorded, because their messages may quote an item.
 */
export class Telemetry {
  readonly #tracer = trace.getTracer('intentgate');
  readonly #pipeline: Pipeline;
  readonly #group: string | undefined;
  readonly #observers: readonly Observer[];
  /** Each record's span, kept here so that child spans find their parent even without a context manager. */
  readonly #parents = new WeakMap<TraceHeaders, Span>();

  constructor(pipeline: Pipeline, group?: string, observers: readonly Observer[] = []) {
    this.#pipeline = pipeline;
    this.#group = group;
    this.#observers = observers;
  }

  outcome(event: OutcomeEvent): void {
    for (const observer of this.#observers) observer.outcome(event);
  }

  modelRequest(event: RequestEvent): void {
    const charge = event.answer ?? event.abandoned;
    const dollars = charge && costOfAnswer(this.#pipeline, charge);
    for (const observer of this.#observers) observer.modelRequest?.(event, dollars);
  }

  /** Handles a record inside a span. `work` gets the trace headers to put on the records that it produces. */
  trace(
    message: Message,
    work: (headers: TraceHeaders) => Promise<OutcomeEvent>,
    group = this.#group,
  ): Promise<OutcomeEvent> {
    const sender = parseTraceparent(headerText(message, 'traceparent'));
    const attributes = {
      'messaging.system': 'kafka',
      'messaging.operation.name': 'process',
      'messaging.operation.type': 'process',
      'messaging.destination.name': message.topic,
      'messaging.destination.partition.id': String(message.partition),
      'messaging.consumer.group.name': group,
      'messaging.kafka.offset': Number(message.offset),
      'intentgate.pipeline': this.#pipeline.name,
    };
    const span = this.#tracer.startSpan(
      `process ${message.topic}`,
      { kind: SpanKind.CONSUMER, attributes, links: sender && [{ context: sender }] },
      sender ? trace.setSpanContext(ROOT_CONTEXT, sender) : ROOT_CONTEXT,
    );
    const own = span.spanContext();
    // With no OpenTelemetry SDK registered, `startSpan` returns the parent or an invalid span, and records nothing.
    if (own.spanId === (sender?.spanId ?? INVALID_SPANID))
      return work({ traceparent: formatTraceparent(sender ?? newTrace()) });

    const headers = { traceparent: formatTraceparent(own) };
    this.#parents.set(headers, span);
    return within(span, async () => {
      const event = await work(headers);
      const { stage, outcome, code } = event;
      span.setAttributes({
        'intentgate.stage': stage,
        'intentgate.outcome': outcome,
        'intentgate.code': code,
        'intentgate.tool': declaredTool(this.#pipeline, event),
      });
      if (outcome === 'dead_letter' || outcome === 'error') fail(span, code ?? outcome);
      return event;
    });
  }

  /** Wraps one request to the model in a span, which does not include the wait for a slot or for quota. */
  modelCall<Sent extends { event: RequestEvent }>(
    headers: TraceHeaders,
    send: () => Promise<Sent>,
    model = this.#pipeline.definition.model,
  ): Promise<Sent> {
    const parent = this.#parents.get(headers);
    if (!parent) return send();
    const span = this.#child(parent, `chat ${model}`, SpanKind.CLIENT, {
      'gen_ai.operation.name': 'chat',
      'gen_ai.provider.name': 'anthropic',
      'gen_ai.request.model': model,
    });
    return within(span, async () => {
      const sent = await send();
      span.setAttributes({ 'intentgate.request_id': sent.event.requestId });
      if (sent.event.answer) span.setAttributes(attributesOf(sent.event.answer));
      else fail(span, sent.event.outcome);
      return sent;
    });
  }

  /** Wraps each of a handler's functions in a span, which becomes the parent of any spans that they create. */
  handler(headers: TraceHeaders, tool: string, handler: Handler): Handler {
    const parent = this.#parents.get(headers);
    if (!parent) return handler;
    const traced = <Args, Returned>(step: string, code: (args: Args) => Returned) => {
      const attributes = { 'gen_ai.operation.name': 'execute_tool', 'gen_ai.tool.name': tool, 'intentgate.step': step };
      return (args: Args) =>
        within(this.#child(parent, `execute_tool ${tool}`, SpanKind.INTERNAL, attributes), async () => code(args));
    };
    return {
      timeoutMs: handler.timeoutMs,
      retrySafe: handler.retrySafe,
      concurrency: handler.concurrency,
      perSecond: handler.perSecond,
      run: traced('run', handler.run.bind(handler)),
      reconcile: handler.reconcile && traced('reconcile', handler.reconcile.bind(handler)),
      compensate: handler.compensate && traced('compensate', handler.compensate.bind(handler)),
    } satisfies Record<keyof Handler, unknown>;
  }

  #child(parent: Span, name: string, kind: SpanKind, attributes: Attributes): Span {
    return this.#tracer.startSpan(name, { kind, attributes }, trace.setSpan(ROOT_CONTEXT, parent));
  }
}

async function within<T>(span: Span, work: () => Promise<T>): Promise<T> {
  try {
    return await context.with(trace.setSpan(ROOT_CONTEXT, span), work);
  } catch (error) {
    fail(span, describeError(error).error);
    throw error;
  } finally {
    span.end();
  }
}

function fail(span: Span, type: string): void {
  span.setAttribute('error.type', type).setStatus({ code: SpanStatusCode.ERROR });
}

function attributesOf({ model, stopReason, usage }: Answer): Attributes {
  return {
    'gen_ai.response.model': model,
    'gen_ai.response.finish_reasons': stopReason ? [stopReason] : undefined,
    // The convention counts cached tokens as input. The Messages API does not.
    'gen_ai.usage.input_tokens': usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens,
    'gen_ai.usage.output_tokens': usage.outputTokens,
    'gen_ai.usage.cache_read.input_tokens': usage.cacheReadTokens,
    'gen_ai.usage.cache_write.input_tokens': usage.cacheWriteTokens,
  };
}
