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
