import type { FastifyBaseLogger } from 'fastify';
import { messageOf } from '../../base/errors.js';
import type { Outcome } from '../control/job.js';
import { Metrics } from './metrics.js';
import { Recorder } from './recorder.js';

const REPEAT_AFTER_MS = 60_000;
/** By a session's third request, a worker that reports cached tokens has had some to report. */
const REQUESTS_BEFORE_A_HIT = 3;

/** Tells the metrics, the log and the recording what happens. None gets a prompt or a credential. */
export class Observer {
  readonly metrics = new Metrics();
  private readonly recorder: Recorder | undefined;
  private readonly warnedAt = new Map<string, number>();

  constructor(
    private readonly log: FastifyBaseLogger,
    recording: string | undefined,
    epoch: number,
  ) {
    const onError = (error: unknown): void => {
      this.metrics.counters.record_errors.inc();
      this.warn('a request could not be recorded', { cause: messageOf(error) });
    };
    this.recorder = recording === undefined ? undefined : new Recorder(recording, epoch, onError);
  }

  onOutcome(outcome: Outcome): void {
    this.recorder?.add(outcome);
    // The client waits for the reply's last bytes, and need not wait for this.
    setImmediate(() => this.report(outcome));
  }

  onFault(error: unknown): void {
    this.metrics.counters.policy_faults.inc();
    this.warn('the policy failed, so traffic is let through', { cause: messageOf(error) });
  }

  /** Logs each message at most once a minute. */
  warn(message: string, fields: object): void {
    const now = performance.now();
    if (now - (this.warnedAt.get(message) ?? -REPEAT_AFTER_MS) < REPEAT_AFTER_MS) return;
    this.warnedAt.set(message, now);
    this.log.warn(fields, message);
  }

  close(): void {
    this.recorder?.close();
  }

  private report(outcome: Outcome): void {
    this.metrics.add(outcome);
    this.logRequest(outcome);
    const { job, answer, verdict } = outcome;
    const { session } = job.demand.conversation;
    const fields = { worker: job.worker?.url, session: session.id };
    if (verdict === 'unstable_prefix') {
      this.warn('unstable prefix: the start of a growing prompt changes on every turn', {
        ...fields,
        cachedTokens: answer?.cachedTokens,
      });
    }
    const isSilent = answer && !job.worker?.cache.reportsCachedTokens;
    if (isSilent && session.finishedRequests >= REQUESTS_BEFORE_A_HIT) {
      this.warn('no cached tokens are reported: vLLM needs --enable-prompt-tokens-details', fields);
    }
  }

  private logRequest({ job, result, endedAt, answer, verdict }: Outcome): void {
    this.log.info(
      {
        api: job.demand.kind,
        result,
        session: job.demand.conversation.session.id,
        worker: job.worker?.url,
        held: Number(job.heldSeconds.toFixed(3)),
        latency: Number((endedAt - job.arrivedAt).toFixed(3)),
        promptTokens: answer?.promptTokens,
        outputTokens: answer?.outputTokens,
        cachedTokens: answer?.cachedTokens,
        expectedCachedTokens: job.ticket.expectedCachedTokens,
        cache: verdict,
        toolCalls: answer?.calls.length,
        retries: job.retries || undefined,
        wouldHold: job.wouldHold || undefined,
      },
      'request',
    );
  }
}
