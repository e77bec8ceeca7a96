// kvsim run traces/sample.jsonl.gz --policy vllm,./examples/subagents-first.mjs
export default {
  summary: "A sub-agent holds up its parent, so it gets vLLM's higher priority",
  predictor: 'none',
  order: () => ({
    fixed: true,
    key: (request) => (request.session.parent ? 0 : 1),
  }),
};
