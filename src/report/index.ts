export { writeInspectReport, writePlanReport, writeRunReport, writeSweepReport } from './write.js';
