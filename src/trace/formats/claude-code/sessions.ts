/** Makes sessions of the threads of all files, counting once what several of them hold. */
import { OutputEstimator, type Reply } from '../../logs/anthropic-usage.js';
import { byFirstFinish, joinFamilies, type Member } from '../../logs/family.js';
import { type LoggedCall, type LoggedSession, withUsage } from '../../logs/model.js';
import type { Notes } from '../../notes.js';
import type { Thread } from './thread.js';

export const CLAUDE_CODE = 'claude-code';

/** Shorter ids are counters, which restart in every session. */
const UNIQUE_ID_LENGTH = 16;
/** A sub-agent's own log has more than its parent's log shows of it, and so goes first. */
const PRECEDENCE = { main: 0, sidechain: 1, progress: 2 };
const AGENT_TOOLS = new Set(['Task', 'Agent']);

interface Conversation extends Member {
  readonly thread: Thread;
  /** The same list as the session's requests. */
  readonly replies: Reply[];
}

export function sessionsOf(threads: readonly Thread[], notes: Notes): LoggedSession[] {
  const homes = withoutCopies(threads, notes);
  const conversations = threads.flatMap((thread) => {
    const home = homes.get(thread);
    return home?.thread === thread ? [home] : [];
  });
  const estimator = new OutputEstimator();
  for (const { replies } of conversations) estimator.estimate(replies);
  estimator.report(notes);
  findParents(conversations, homes);
  const roots = joinFamilies(conversations, notes);
  for (const thread of threads) {
    notes.add(
      'Skipped {message} that the client wrote in place of a reply',
      thread.syntheticReplies,
    );
    notes.add('Found no call for {tool result}', thread.strayResults.size);
  }
  for (const { session } of conversations) noteUnloggedAgents(session, notes);
  return roots;
}

/** Maps each thread to the conversation that holds its requests, if it has any. */
function withoutCopies(threads: readonly Thread[], notes: Notes): Map<Thread, Conversation> {
  const homes = new Map<Thread, Conversation>();
  const originals = new Map<string, { reply: Reply; home: Conversation }>();
  for (const thread of threads.toSorted(originalsFirst)) {
    const all = withUsage(thread.replies, notes);
    const own = all.filter((reply) => !originals.has(identityOf(reply)));
    const lastCopy = all.findLast((reply) => originals.has(identityOf(reply)));
    const source = lastCopy && originals.get(identityOf(lastCopy));
    if (thread.kind !== 'progress') {
      notes.add('Skipped {request} copied from another log', all.length - own.length);
    }
    // A resumed session goes on where its original stops. A fork leaves it earlier.
    const resumes = thread.kind === 'main' && source?.reply === source?.home.replies.at(-1);
    let home = source?.home;
    if (own.length > 0 && !(home && resumes)) home = conversationOf(thread, source?.reply);
    if (!home) continue;
    homes.set(thread, home);
    for (const reply of own) {
      home.replies.push(reply);
      if (reply.id !== '' || reply.finish > 0) originals.set(identityOf(reply), { reply, home });
    }
  }
  return homes;
}

function originalsFirst(a: Thread, b: Thread): number {
  return (
    PRECEDENCE[a.kind] - PRECEDENCE[b.kind] ||
    byFirstFinish(a.replies, b.replies) ||
    a.replies.length - b.replies.length
  );
}

function identityOf({ id, promptTokens, finish }: Reply): string {
  return `${id} ${promptTokens} ${id.length < UNIQUE_ID_LENGTH ? finish : ''}`;
}

function conversationOf(thread: Thread, origin: Reply | undefined): Conversation {
  const isSubagent = thread.kind !== 'main';
  const sessionId = thread.sessionIds[thread.sessionIds.length - 1];
  const replies: Reply[] = [];
  const session = {
    format: CLAUDE_CODE,
    client: isSubagent ? `${CLAUDE_CODE} sub-agent` : CLAUDE_CODE,
    id: isSubagent ? `${sessionId}/${thread.agentId || 'agent'}` : sessionId,
    project: thread.project,
    requests: replies,
    origin,
    subagents: [],
  };
  return { session, isSubagent, thread, replies };
}

/** By the call that named the sub-agent, or else by the session that its records name. */
function findParents(
  conversations: readonly Conversation[],
  homes: Map<Thread, Conversation>,
): void {
  const bySession = new Map<string, Conversation>();
  const launches = new Map<string, { parent: Conversation; calls: LoggedCall[] }>();
  for (const [thread, parent] of homes) {
    for (const sessionId of thread.sessionIds) {
      const session = `${thread.project} ${sessionId}`;
      if (thread.kind === 'main' && !bySession.has(session)) bySession.set(session, parent);
      for (const [agentId, calls] of thread.agentCalls) {
        const key = `${session} ${agentId}`;
        if (!launches.has(key) && agentId !== thread.agentId) launches.set(key, { parent, calls });
      }
    }
  }
  for (const conversation of conversations) {
    if (!conversation.isSubagent) continue;
    const { project, sessionIds, agentId } = conversation.thread;
    const launch = launches.get(`${project} ${sessionIds[0]} ${agentId}`);
    conversation.parent = launch?.parent ?? bySession.get(`${project} ${sessionIds[0]}`);
    conversation.calls = launch?.calls ?? (agentId === '' ? agentCallsOf(conversation.parent) : []);
  }
}

function agentCallsOf(member: Member | undefined): LoggedCall[] {
  return member ? agentCalls(member.session) : [];
}

function agentCalls({ requests }: LoggedSession): LoggedCall[] {
  return requests.flatMap(({ calls }) => calls.filter(({ name }) => AGENT_TOOLS.has(name)));
}

function noteUnloggedAgents(session: LoggedSession, notes: Notes): void {
  const missing = agentCalls(session).length - session.subagents.length;
  notes.add('Replaying {sub-agent} as tool time, for lack of a log', Math.max(0, missing));
}
