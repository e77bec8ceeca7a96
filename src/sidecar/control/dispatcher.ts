import { formatCount } from '../../base/text.js';
import { Gateway } from '../../gateway/gateway.js';
import type { ReplicaEstimate } from '../../gateway/replica-estimate.js';
import type { Predictor } from '../../predict/contract.js';
import type { Clock } from '../clock.js';
import { Refusal } from '../refusal.js';
import { Directory } from '../sessions/directory.js';
import type { ServeSettings } from '../settings.js';
import type { Verdict } from '../workers/cache-watch.js';
import type { WorkerEvents } from '../workers/monitor.js';
import type { Worker } from '../workers/worker.js';
import { type Answer, type Demand, type Failure, Job, type Outcome } from './job.js';
import { Overrides } from './overrides.js';
import { Prioritizer } from './priority.js';
import type { ServablePolicy } from './servable.js';

export interface DispatcherOptions {
  readonly settings: Pick<ServeSettings, 'maxHold' | 'maxSessions' | 'maxQueue' | 'shadow'>;
  readonly policy: ServablePolicy;
  readonly predictor: Predictor;
  readonly workers: readonly Worker[];
  readonly hostCapacityTokens: number;
  readonly clock: Clock;
  onOutcome(outcome: Outcome): void;
  onFault(error: unknown): void;
}

/** Drives the simulator's gateway with real events and a real clock. */
export class Dispatcher implements WorkerEvents {
  readonly directory: Directory;
  private readonly gateway: Gateway<Job>;
  private readonly overrides: Overrides;
  private readonly prioritizers: readonly Prioritizer[];
  /** Decided, and not yet carried out: that may fail at once, and the gateway is not re-entrant. */
  private readonly toSend: Job[] = [];
  private alarm = { time: Number.POSITIVE_INFINITY, cancel: (): void => {} };

  constructor(private readonly options: DispatcherOptions) {
    const { settings, policy, workers, hostCapacityTokens, clock } = options;
    this.overrides = new Overrides(policy.dispatch, settings.shadow);
    this.prioritizers = settings.shadow ? [] : policy.orders.map((order) => new Prioritizer(order));
    this.gateway = new Gateway<Job>({
      policy: this.overrides,
      predictor: options.predictor,
      replicas: workers.map(({ cache }) => ({
        capacityTokens: cache.capacityTokens,
        hostCapacityTokens,
      })),
      maxHold: settings.maxHold,
      maxSessions: settings.maxSessions,
      onSend: ({ payload }) => this.toSend.push(payload),
      onFault: options.onFault,
      onForget: (session) => this.directory.forget(session),
    });
    this.directory = new Directory((parent) => this.gateway.openSession(parent, clock.now()));
  }

  get sessionCount(): number {
    return this.gateway.sessionCount;
  }

  estimateOf(worker: Worker): ReplicaEstimate {
    return this.gateway.replicas[worker.index];
  }

  /**
   * `demand.onSend` may be called before this returns. Throws a `Refusal` if the request would have
   * to wait and the queue is full.
   */
  submit(demand: Demand): Job {
    const job = new Job(demand, this.options.clock.now());
    this.arrive(job);
    const { maxQueue } = this.options.settings;
    const held = this.gateway.replicas.reduce((sum, replica) => sum + replica.held.length, 0);
    if (job.ticket.state !== 'held' || held <= maxQueue) return job;
    this.fail(job, 'refused');
    throw new Refusal(429, `the queue is full (${formatCount(maxQueue)} requests); try again`);
  }

  /** Routes a job anew after its worker has failed. */
  retry(job: Job, failure: Failure): void {
    this.release(job, failure);
    job.retries++;
    job.failedAt = job.worker;
    job.worker = undefined;
    this.arrive(job);
  }

  /** Ends a job that was sent. This and `fail` do nothing to one that has ended. */
  complete(job: Job, reported: Answer): void {
    const { worker, ticket, demand } = job;
    if (job.isEnded || !worker) return;
    const now = this.options.clock.now();
    const answer = withCachedTokens(reported, worker);
    worker.cache.countReply(answer.promptTokens - ticket.promptTokens, answer.outputTokens);
    const verdict = this.judge(job, worker, answer);
    // A prefix that keeps changing says nothing about how much room the cache has.
    const lesson = verdict === 'unstable_prefix' ? { ...answer, cachedTokens: undefined } : answer;
    demand.conversation.answered = demand.fingerprint;
    this.gateway.finish(ticket, lesson, now);
    this.conclude({ job, result: 'ok', endedAt: now, answer, verdict });
  }

  fail(job: Job, failure: Failure): void {
    if (job.isEnded) return;
    this.release(job, failure);
    this.conclude({ job, result: failure, endedAt: this.options.clock.now() });
  }

  /** Sends all that is held, and holds nothing from now on. */
  drain(): void {
    this.overrides.isDraining = true;
    for (const worker of this.options.workers) this.onCapacity(worker, worker.cache.capacityTokens);
  }

  onHealth(worker: Worker): void {
    this.gateway.setHealthy(this.estimateOf(worker), worker.healthy, this.options.clock.now());
    this.dispatch();
  }

  onRestart(worker: Worker): void {
    worker.cache.restart();
    this.estimateOf(worker).clear();
    this.onCapacity(worker, worker.cache.capacityTokens);
  }

  onCapacity(worker: Worker, capacityTokens: number): void {
    const { hostCapacityTokens, clock } = this.options;
    worker.cache.capacityTokens = capacityTokens;
    this.gateway.resize(
      this.estimateOf(worker),
      { capacityTokens, hostCapacityTokens },
      clock.now(),
    );
    this.dispatch();
  }

  private arrive(job: Job): void {
    const { conversation, estimate } = job.demand;
    const isUnstable = conversation.lastReply?.verdict === 'unstable_prefix';
    job.ticket = this.gateway.arrive(
      conversation.session,
      estimate.promptTokens,
      job,
      this.options.clock.now(),
      isUnstable ? false : estimate.continues,
    );
    this.dispatch();
  }

  private release(job: Job, failure: Failure): void {
    const { ticket, worker } = job;
    const now = this.options.clock.now();
    if (ticket.state === 'held' && job.retries === 0) job.heldSeconds = now - job.arrivedAt;
    const ran = failure !== 'rejected' && failure !== 'unreached';
    if (!ran) worker?.cache.count(-ticket.promptTokens);
    // A new context that is cut short is mostly sent again, and would then be counted twice.
    if (ran && ticket.reusedTokens > 0) this.gateway.finish(ticket, undefined, now);
    else this.gateway.withdraw(ticket, now);
  }

  private judge({ demand }: Job, worker: Worker, answer: Answer): Verdict | undefined {
    const { conversation, estimate } = demand;
    const { promptTokens, cachedTokens } = answer;
    if (cachedTokens === undefined) return undefined;
    const continues = estimate.continues ?? promptTokens >= conversation.session.lastPromptTokens;
    const { activeTokens } = this.estimateOf(worker);
    const others = activeTokens - Math.min(activeTokens, promptTokens);
    return worker.cache.judge({ conversation, promptTokens, cachedTokens, continues }, others);
  }

  private conclude(outcome: Outcome): void {
    outcome.job.isEnded = true;
    this.options.onOutcome(outcome);
    this.dispatch();
  }

  private dispatch(): void {
    const { clock } = this.options;
    this.gateway.dispatch(clock.now());
    const time = this.gateway.wakeTime;
    if (time !== this.alarm.time) {
      this.alarm.cancel();
      const cancel = Number.isFinite(time) ? clock.at(time, () => this.dispatch()) : () => {};
      this.alarm = { time, cancel };
    }
    for (let job = this.toSend.shift(); job; job = this.toSend.shift()) this.send(job);
  }

  private send(job: Job): void {
    const { ticket } = job;
    const { index } = ticket.replica;
    job.worker = this.options.workers[index];
    job.worker.cache.count(ticket.promptTokens);
    if (job.retries === 0) job.heldSeconds = Math.max(0, ticket.sentAt - job.arrivedAt);
    try {
      job.priority = this.prioritizers[index]?.priorityOf(ticket, ticket.sentAt);
    } catch (error) {
      this.options.onFault(error);
    }
    job.demand.onSend(job);
  }
}

/** Some versions of vLLM report a miss by leaving the count out. */
function withCachedTokens(answer: Answer, { cache }: Worker): Answer {
  if (answer.cachedTokens !== undefined) cache.reportsCachedTokens = true;
  const isMiss = cache.reportsCachedTokens && !answer.isEstimated;
  return answer.cachedTokens === undefined && isMiss ? { ...answer, cachedTokens: 0 } : answer;
}
