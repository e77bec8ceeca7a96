export { summarizeArguments } from './arguments.js';
export { GapKind, stringAt, type Trace } from './model.js';
export { type ReadOptions, readTrace } from './read.js';
export { type HeaderRecord, type RequestRecord, TRACE_FORMAT_VERSION } from './record.js';
export { type InspectSettings, inspectTrace } from './stats/inspect.js';
export type { TraceSummary } from './stats/summary.js';
export { anonymizeTrace } from './store/anonymize.js';
export { writeTrace } from './store/write.js';
export { type SynthSettings, synthesizeTrace } from './synth/synthesize.js';
