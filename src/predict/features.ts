/** What the hazard network sees of a gap: a set of features, each hashed to one of its inputs. */
import { mix32 } from '../base/random.js';
import type { GapFacts } from './contract.js';
import { argumentsOf, hashText, MAX_TERMS, readTerms } from './terms.js';
import type { ToolPredictor } from './tool.js';

const INPUT_BITS = 11;
export const INPUTS = 2 ** INPUT_BITS;
const TERMS_READ = 32;
const OTHER_CALLS_READ = 4;
export const MAX_FEATURES = 10 + OTHER_CALLS_READ + TERMS_READ;

const Kind = {
  family: 1,
  tool: 2,
  otherTool: 3,
  callCount: 4,
  subagent: 5,
  pastGaps: 6,
  lastTool: 7,
  averageTool: 8,
  lastHuman: 9,
  firstWord: 10,
  termCount: 11,
  term: 12,
} as const;

const terms = new Int32Array(MAX_TERMS);

function input(kind: number, value: number): number {
  return mix32(value * 16 + kind) >>> (32 - INPUT_BITS);
}

/** Counts doublings. */
function size(count: number): number {
  return 32 - Math.clz32(count);
}

function duration(seconds: number): number {
  return Number.isNaN(seconds) ? -1 : size(Math.min(seconds, 4096) * 32);
}

/** Fills `inputs`, of `MAX_FEATURES` places, and returns how many there are. */
export function readFeatures(facts: GapFacts, tools: ToolPredictor, inputs: Int32Array): number {
  const { calls } = facts;
  const hasCalls = calls.length > 0 ? 1 : 0;
  let count = 0;
  inputs[count++] = input(Kind.callCount, Math.min(calls.length, 5));
  inputs[count++] = input(Kind.subagent, 2 * Number(facts.isSubagent) + hasCalls);
  inputs[count++] = input(Kind.pastGaps, 2 * size(facts.pastGaps) + hasCalls);
  inputs[count++] = input(Kind.lastTool, 2 * duration(facts.lastToolSeconds) + hasCalls);
  inputs[count++] = input(Kind.averageTool, 2 * duration(facts.averageToolSeconds) + hasCalls);
  inputs[count++] = input(Kind.lastHuman, 2 * duration(facts.lastHumanSeconds) + hasCalls);
  if (!hasCalls) return count;

  const name = tools.slowestTool(calls);
  inputs[count++] = input(Kind.family, tools.familyIndex(name));
  inputs[count++] = input(Kind.tool, hashText(name));
  for (let i = 0; i < Math.min(calls.length, OTHER_CALLS_READ); i++) {
    if (calls[i].name !== name) inputs[count++] = input(Kind.otherTool, hashText(calls[i].name));
  }
  const found = readTerms(argumentsOf(calls, name), terms);
  inputs[count++] = input(Kind.termCount, size(found));
  if (found > 0) inputs[count++] = input(Kind.firstWord, terms[0]);
  for (let i = 0; i < Math.min(found, TERMS_READ); i++)
    inputs[count++] = input(Kind.term, terms[i]);
  return count;
}
