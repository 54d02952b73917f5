const BY_STATUS: Record<number, readonly [type: string, message: string]> = {
  400: ['invalid_request_error', 'Invalid request'],
  401: ['authentication_error', 'Invalid API key'],
  402: ['billing_error', 'There is a problem with your billing details'],
  403: ['permission_error', 'Your API key does not have permission to use the specified resource'],
  404: ['not_found_error', 'Not found'],
  409: ['conflict_error', 'The request conflicts with another'],
  413: ['request_too_large', 'Request exceeds the maximum size'],
  429: ['rate_limit_error', "This request would exceed your organization's rate limit"],
  500: ['api_error', 'Internal server error'],
  503: ['api_error', 'Service unavailable'],
  504: ['timeout_error', 'Request timed out'],
  529: ['overloaded_error', 'Overloaded'],
};

export interface ErrorDetails {
  type?: string;
  message?: string;
  /** Sent as `error.details.error_code`. */
  errorCode?: string;
  /** Sent as the `retry-after` header, in seconds. */
  retryAfter?: number;
  /** Sent as the `x-should-retry` header. By default only a 529 has it. */
  shouldRetry?: boolean;
  /** A streamed request gets the error as an event, halfway through its answer. */
  midStream?: boolean;
}

/** An error response of the API. Whatever throws it, the endpoint sends it to the client. */
export class ApiError extends Error {
  readonly status: number;
  readonly details: ErrorDetails & { type: string };

  constructor(status: number, details: ErrorDetails = {}) {
    const [type, message] = BY_STATUS[status] ?? BY_STATUS[status < 500 ? 400 : 500]!;
    super(details.message ?? message);
    this.status = status;
    this.details = { ...details, type: details.type ?? type };
  }

  /** Anything else that was thrown is a fault of the simulator's. */
  static from(thrown: unknown): ApiError {
    if (thrown instanceof ApiError) return thrown;
    return new ApiError(500, { message: `The simulator failed: ${String(thrown)}` });
  }

  body(requestId: string): string {
    const { type, errorCode } = this.details;
    const details = errorCode === undefined ? undefined : { error_code: errorCode };
    return JSON.stringify({ type: 'error', error: { type, message: this.message, details }, request_id: requestId });
  }
}

/** Refuses the request with a 400. */
export function refuse(message: string): never {
  throw new ApiError(400, { message });
}

export const words = (text: string) => new Set(text.split(/\s+/));

export function refuseExtraFields(value: object, known: ReadonlySet<string>, path: string): void {
  for (const name in value) if (!known.has(name)) refuse(`${path}${name}: Extra inputs are not permitted`);
}
