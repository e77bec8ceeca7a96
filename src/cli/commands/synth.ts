import { checkTarget } from '../../trace/store/write.js';
import { synthesizeTrace, synthSettings } from '../../trace/synth/synthesize.js';
import { defineCommand } from '../command.js';
import { saveSettings, saveTrace } from '../save-trace.js';

export default defineCommand({
  settings: synthSettings.extend(saveSettings),
  examples: [
    'kvsim synth --sessions 500 --max-context 131072 -o synthetic.arrow',
    'kvsim synth --requests 357000 --seed 7 -o large.jsonl.gz',
  ],
  async run({ out, json, ...settings }) {
    checkTarget(out);
    await saveTrace(synthesizeTrace(settings), out, json);
  },
});
