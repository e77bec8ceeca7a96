import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';

export const API_KEY = 'sk-secret-key';
const parameters = { type: 'object' as const, properties: { command: { type: 'string' } } };

export interface Turn {
  tools: string[];
  promptTokens: number;
  outputTokens: number;
}

/**
 * An agent on OpenAI's client: it answers each tool call with the next of `prompts` until the model
 * calls no more. Returns the turns as the client saw them.
 */
export async function openAiAgent(url, session, [question, ...results]: string[]) {
  const defaultHeaders = session ? { 'x-session-id': session } : {};
  const client = new OpenAI({
    baseURL: `${url}/v1`,
    apiKey: API_KEY,
    defaultHeaders,
    maxRetries: 0,
  });
  const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: 'user', content: question }];
  const turns: Turn[] = [];
  for (;;) {
    const stream = client.chat.completions.stream({
      model: 'tiny',
      messages,
      tools: [{ type: 'function', function: { name: 'Bash', parameters } }],
      stream_options: { include_usage: true },
    });
    const { choices, usage } = await stream.finalChatCompletion();
    const calls = choices[0].message.tool_calls ?? [];
    turns.push({
      tools: calls.map((call) => call.function.name),
      promptTokens: usage.prompt_tokens,
      outputTokens: usage.completion_tokens,
    });
    if (calls.length === 0) return turns;
    // vLLM 0.10.2 may stream arguments that do not join into JSON, and then refuses them as input.
    const tool_calls = calls.map((call) => ({
      ...call,
      function: { ...call.function, arguments: '{}' },
    }));
    messages.push({ role: 'assistant', content: '', tool_calls });
    const content = results.shift();
    for (const { id } of calls) messages.push({ role: 'tool', tool_call_id: id, content });
  }
}

/** The same on Anthropic's client, with Claude Code's headers. */
export async function anthropicAgent(url, session, [question, ...results]: string[], agent?) {
  const defaultHeaders = { 'x-claude-code-session-id': session, 'x-claude-code-agent-id': agent };
  const client = new Anthropic({
    baseURL: url,
    apiKey: API_KEY,
    authToken: null,
    defaultHeaders,
    maxRetries: 0,
  });
  const messages: Anthropic.MessageParam[] = [{ role: 'user', content: question }];
  const turns: Turn[] = [];
  for (;;) {
    const tools = [{ name: 'Bash', input_schema: parameters }];
    const stream = client.messages.stream({ model: 'tiny', max_tokens: 100, messages, tools });
    const { content, usage } = await stream.finalMessage();
    const calls = content.filter((block) => block.type === 'tool_use');
    turns.push({
      tools: calls.map(({ name }) => name),
      promptTokens: usage.input_tokens + (usage.cache_read_input_tokens ?? 0),
      outputTokens: usage.output_tokens,
    });
    if (calls.length === 0) return turns;
    const result = results.shift();
    messages.push(
      { role: 'assistant', content },
      {
        role: 'user',
        content: calls.map(({ id }) => ({ type: 'tool_result', tool_use_id: id, content: result })),
      },
    );
  }
}

/** What `kvsim inspect` should say of these conversations. */
export function totalsOf(conversations: Turn[][]) {
  const turns = conversations.flat();
  const sum = (read) => turns.reduce((total, turn) => total + read(turn), 0);
  return {
    sessions: conversations.length,
    requests: turns.length,
    promptTokens: sum((turn) => turn.promptTokens),
    outputTokens: sum((turn) => turn.outputTokens),
    toolCalls: sum((turn) => turn.tools.length),
  };
}
