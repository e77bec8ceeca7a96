/** The sidecar's own answer to a request that it cannot serve. The message goes to the client. */
export class Refusal extends Error {
  override name = 'Refusal';

  constructor(
    readonly statusCode: number,
    message: string,
  ) {
    super(message);
  }
}

/** Tells nothing of the cause, which goes to the log. */
export function internalError(): Refusal {
  return new Refusal(500, 'an internal error of the sidecar');
}
