/**
 * The distributions behind synthetic sessions. They follow the published statistics of TraceLab
 * (SyFI Lab, University of Washington, CC BY 4.0). Points between and beyond the published
 * quantiles are ours, chosen to give the published means.
 */

/** Points of a quantile function from 0 to 1, joined by straight lines on a log scale. */
export type Quantiles = readonly (readonly [share: number, value: number])[];

export function valueAt(quantiles: Quantiles, share: number): number {
  let i = 1;
  while (i < quantiles.length - 1 && quantiles[i][0] < share) i++;
  const [lowShare, low] = quantiles[i - 1];
  const [highShare, high] = quantiles[i];
  return low * (high / low) ** ((share - lowShare) / (highShare - lowShare));
}

/** From "share:value" pairs, which keeps each distribution on one line. */
function quantiles(points: string): Quantiles {
  return points.split(' ').map((point) => point.split(':').map(Number) as [number, number]);
}

export const PROMPTS_PER_SESSION = quantiles('0:1 .54:1 .6:2 .9:16 .99:137 1:450');
export const REQUESTS_PER_PROMPT = quantiles('0:1 .2:1 .5:3.5 .9:16 .99:60 1:250');
export const CALLS_PER_REQUEST = quantiles('0:1 .7:1 .92:2.4 .99:5 1:9');
export const FIRST_PROMPT_TOKENS = quantiles('0:500 .1:3000 .5:14000 .9:28000 1:50000');
export const SUMMARY_TOKENS = quantiles('0:4000 .5:16000 1:45000');
export const APPEND_TOKENS = quantiles('0:20 .1:130 .5:870 .9:2700 .99:8000 1:40000');
export const OUTPUT_TOKENS = quantiles('0:8 .1:70 .5:215 .9:1050 .99:3700 1:15000');
export const HUMAN_SECONDS = quantiles('0:1 .25:17.9 .5:86 .9:1236 .99:50400 1:400000');

export const SYSTEM_TOKENS = { agent: 14_000, subagent: 9_000 };

/** The chance that a person's prompt drops the end of the context, as an edit or a retry does. */
export const REWIND_CHANCE = 0.08;

export interface ToolKind {
  /** The number of calls in TraceLab. */
  readonly weight: number;
  readonly seconds: Quantiles;
  /** From the quickest to the slowest, so that names and arguments tell something of the time. */
  readonly calls: readonly (readonly [name: string, args: string])[];
}

/** Calls of these names start a sub-agent: one that is waited for, and one that is not. */
export const SUBAGENT_CALLS = { awaited: 'Task', background: 'Spawn' };

/** Arguments are as `summarizeArguments` leaves them. `$` stands for the name of a module. */
const shell = (...commands: string[]): ToolKind['calls'] => commands.map((args) => ['Bash', args]);

export const TOOL_KINDS: readonly ToolKind[] = [
  {
    weight: 330_565,
    seconds: quantiles('0:.01 .25:.11 .44:.27 .5:.85 .9:22 .99:240 1:3000'),
    calls: shell(
      'ls src/$',
      'cat src/$/index.ts',
      'git status --short',
      'sed -n 1,120p src/$/main.ts',
      'git diff src/$',
      'rg -n $ src',
      'git log --oneline -20',
      'python3 scripts/$.py',
      'npx eslint src/$',
      'go test ./$/...',
      'npx tsc --noEmit',
      'pytest tests/test_$.py -x',
      'git push origin $',
      'npm test',
      'cargo build --release',
    ),
  },
  {
    weight: 46_481,
    seconds: quantiles('0:.01 .25:.04 .5:.075 .9:1.9 .99:55 1:900'),
    calls: [
      ['Edit', '.ts'],
      ['Edit', '.py'],
      ['Write', '.ts'],
    ],
  },
  {
    weight: 37_079,
    seconds: quantiles('0:.003 .25:.015 .5:.045 .9:.47 .99:7.4 1:120'),
    calls: [
      ['Read', '.ts'],
      ['Read', '.md'],
      ['Grep', 'output_mode=content'],
      ['Glob', ''],
    ],
  },
  {
    weight: 7_296,
    seconds: quantiles('0:.005 .25:.03 .5:.07 .9:2.5 .99:390 1:3000'),
    calls: [['TodoWrite', '']],
  },
  {
    weight: 5_207,
    seconds: quantiles('0:.01 .25:.05 .5:.18 .7:8 .9:130 .99:610 1:1800'),
    calls: [
      ['TaskOutput', ''],
      ['TaskOutput', ''],
      [SUBAGENT_CALLS.background, 'subagent_type=review'],
      ['TaskOutput', ''],
      [SUBAGENT_CALLS.awaited, 'subagent_type=explore'],
      [SUBAGENT_CALLS.awaited, 'subagent_type=general-purpose'],
    ],
  },
  {
    weight: 4_120,
    seconds: quantiles('0:.3 .25:2.2 .5:5.9 .9:62 .99:270 1:600'),
    calls: [
      ['WebFetch', 'example.com'],
      ['WebSearch', ''],
    ],
  },
  {
    weight: 1_762,
    seconds: quantiles('0:.005 .25:.04 .5:2.9 .9:210 .99:6400 1:20000'),
    calls: [['mcp__tracker__query', 'action=search']],
  },
];

export const MODULES =
  'api auth billing cache config db events jobs mail parser queue router search store sync ui'.split(
    ' ',
  );
