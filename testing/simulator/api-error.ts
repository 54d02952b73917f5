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
  /** Seconds. */
  retryAfter?: number;
}

/** An error response. Checks throw it, and scripts return it. */
export class ApiError extends Error {
  readonly status: number;
  readonly type: string;
  readonly errorCode?: string;
  readonly retryAfter?: number;

  constructor(status: number, details: ErrorDetails = {}) {
    const [type, message] = BY_STATUS[status] ?? BY_STATUS[status < 500 ? 400 : 500]!;
    super(details.message ?? message);
    this.status = status;
    this.type = details.type ?? type;
    this.errorCode = details.errorCode;
    this.retryAfter = details.retryAfter;
  }

  body(requestId: string): string {
    const details = this.errorCode === undefined ? undefined : { error_code: this.errorCode };
    return JSON.stringify({
      type: 'error',
      error: { type: this.type, message: this.message, details },
      request_id: requestId,
    });
  }
}

/** Refuses the request with a 400. */
export function refuse(message: string): never {
  throw new ApiError(400, { message });
}

export function refuseExtraFields(value: object, known: ReadonlySet<string>, path: string): void {
  for (const name in value) if (!known.has(name)) refuse(`${path}${name}: Extra inputs are not permitted`);
}
