import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { TraceBuilder } from '../../../src/trace/builder.js';
import { BASE, ContentTree } from '../../../src/trace/content-tree.js';
import { HashTree } from '../../../src/trace/hash-tree.js';
import { inferBranches } from '../../../src/trace/infer.js';
import { partingOf, pathOf, sharedTokens } from './support.js';

const SEEDED = { seed: 3, numRuns: 300 };

function traceOf(requests, branchesOf) {
  const builder = new TraceBuilder();
  const branches = branchesOf(builder);
  builder.addSession({
    id: 's',
    requests: requests.map((request, i) => ({ ...request, branch: branches[i] })),
  });
  return builder.finish();
}

const depthOf = ({ branches, requests }) =>
  Math.max(...[...requests.branch].map((b) => pathOf(branches, b).length));

describe('the inference rule', () => {
  const infer = (requests) =>
    traceOf(requests, (builder) => inferBranches(builder, { client: 'c', tokens: 300 }, requests));

  test.each([
    ['a longer prompt keeps the prompt and the output', { promptTokens: 1100 }, 1100],
    ['one too short to hold the output keeps the prompt', { promptTokens: 1050 }, 1000],
    ['a shorter one keeps the system prefix', { promptTokens: 900 }, 300],
    ["or the provider's hit, if that is more", { promptTokens: 900, cachedTokens: 800 }, 800],
    ["a provider's miss changes nothing", { promptTokens: 2000, cachedTokens: 0 }, 1100],
    ['another model keeps the system prefix', { promptTokens: 2000, model: 'b' }, 300],
    ['a stated length overrides the rule', { promptTokens: 2000, keptTokens: 10 }, 10],
  ])('%s', (_, next, kept) => {
    const trace = infer([
      { promptTokens: 1000, outputTokens: 100, model: 'a' },
      { outputTokens: 5, ...next },
    ]);
    expect(sharedTokens(trace, 0, 1)).toBe(kept);
  });

  test.each([
    ['appends', 10, 2],
    ['drops every output', 500, 3],
  ])('a long session that %s stays shallow', (_, outputTokens, depth) => {
    const requests = Array.from({ length: 2000 }, (_, i) => ({
      promptTokens: 1000 + 100 * i,
      outputTokens,
    }));
    expect(depthOf(infer(requests))).toBe(depth);
  });
});

test('committing a tree keeps what requests share, on logarithmic paths', () => {
  const step = fc.record({
    from: fc.nat(3),
    kept: fc.nat(40),
    length: fc.integer({ min: 1, max: 50 }),
  });
  const property = fc.property(
    fc.array(step, { minLength: 1, maxLength: 40, size: 'max' }),
    (steps) => {
      const [plain, shallow, tree] = [new TraceBuilder(), new TraceBuilder(), new ContentTree()];
      const expected = [plain.systemPrefix('c')];
      const drafts = [BASE];
      for (const { from, kept, length } of steps) {
        const parent = Math.max(0, drafts.length - 1 - from);
        expected.push(plain.fork(expected[parent], kept));
        drafts.push(tree.fork(drafts[parent], kept));
        tree.place(drafts.at(-1), length);
      }
      const actual = tree.commit(shallow, shallow.systemPrefix('c'));
      const sharing = (branches, of) =>
        steps.map((a, i) =>
          steps.map((b, j) => Math.min(partingOf(branches, of[i], of[j]), a.length, b.length)),
        );
      const { branches } = shallow.finish();
      expect(sharing(branches, actual)).toEqual(
        sharing(plain.finish().branches, expected.slice(1)),
      );
      for (const branch of actual) {
        expect(pathOf(branches, branch).length).toBeLessThanOrEqual(2 + Math.log2(steps.length));
      }
    },
  );
  fc.assert(property, SEEDED);
});

test('prompts share exactly their leading block ids, and outputs nothing', () => {
  const prompt = fc.array(fc.nat(1), { maxLength: 7 });
  const property = fc.property(
    fc.array(prompt, { minLength: 2, maxLength: 20, size: 'max' }),
    (prompts) => {
      const tree = new HashTree(4);
      const requests = prompts.map((ids) => ({
        promptTokens: 4 * ids.length + 1,
        outputTokens: 9,
      }));
      for (const [i, ids] of prompts.entries()) tree.place(ids, requests[i].promptTokens, 9);
      const trace = traceOf(requests, (builder) => tree.commit(builder, -1));
      const leading = (a, b) => [...a, -1].findIndex((id, k) => id !== b[k]);
      const pairs = (shared) =>
        prompts.map((_, j) => prompts.slice(0, j).map((_, i) => shared(i, j)));
      expect(pairs((i, j) => sharedTokens(trace, i, j))).toEqual(
        pairs((i, j) => 4 * leading(prompts[i], prompts[j])),
      );
    },
  );
  fc.assert(property, SEEDED);
});
