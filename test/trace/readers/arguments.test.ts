import { expect, test } from 'vitest';
import { summarizeArguments } from '../../../src/trace/arguments.js';

test.each([
  [
    'Bash',
    { timeout: 600_000, description: 'Run tests', command: 'cd web && npm test -- --run' },
    'cd web && npm test -- --run timeout=600000',
  ],
  ['Bash', '{"command":"go test ./... 2>&1 | tail -5"}', 'go test ./... 2>&1 | tail -5'],
  ['Bash', '{"command":"cargo build --release', 'cargo build --release'],
  [
    'Bash',
    { command: 'python -m pytest -x\nsleep 30 # then look' },
    'python -m pytest -x ; sleep 30',
  ],
  [
    'Bash',
    { command: 'mkdir -p dist && git push -u origin main' },
    'mkdir -p dist && git push -u origin main',
  ],
  ['Bash', { command: 'bash -lc "make -j4"' }, 'make -j4'],
  [
    'Bash',
    { command: 'cat > a.py <<EOF\nprint(1)\nEOF\npython a.py' },
    'cat > a.py << EOF ; python a.py',
  ],
  ['shell', { command: ['bash', '-lc', 'ls -la'], timeout_ms: 10 }, 'ls -la timeout_ms=10'],
  ['exec', 'await tools.exec_command({cmd: "rg -n foo"})', 'rg -n foo'],
  ['Write', { file_path: '/home/a/Main.TS', content: 'let a' }, '.ts'],
  ['apply_patch', '*** Begin Patch\n*** Update File: a/b.go\n+text\n*** End Patch', '.go'],
  ['WebFetch', { url: 'https://me:pw@example.com/a?b=c', prompt: 'Summarise' }, 'example.com'],
  [
    'Agent',
    { prompt: 'Look', subagent_type: 'Explore', run_in_background: true },
    'run_in_background=true subagent_type=Explore',
  ],
  ['SlashCommand', { command: '/review why the list is wrong' }, '/review'],
  ['SlashCommand', '{"command":"/review why the list is', '/review'],
  ['mcp__db__query', { script: 'SELECT salary FROM staff' }, 'SELECT'],
  ['exec_command', { cmd: 'npm test' }, 'npm test'],
  ['Monitor', { command: 'sleep 5' }, 'sleep 5'],
  ['unknown', 'free text', ''],
  ['unknown', null, ''],
])('%s %j', (tool, input, summary) => {
  expect(summarizeArguments(tool, input)).toBe(summary);
});

test.each([
  'git commit -m "fix hunter2"',
  'git commit -am hunter2',
  'git commit -m "$(cat <<\'EOF\'\nsay "hunter2" twice\nEOF\n)"',
  'git commit -m "$(printf "a hunter2 b")"',
  "cat <<-'END' > a\n\thunter2\n\tEND",
  'cat <<A <<B\na\nA\nhunter2\nB',
  'cat <<< hunter2',
  "bash -c 'ls' && echo 'a; hunter2'",
  'echo hunter2 > .env',
  'API_KEY=hunter2 npm start',
  'deploy --token hunter2',
  'deploy --password=hunter2',
  'mysql -phunter2',
  'docker run -e DB=hunter2 app',
  'redis-cli -a hunter2 ping',
  'curl -u me:hunter2 example.com',
  'curl -H "Authorization: Bearer hunter2" https://example.com/?key=hunter2',
  'psql postgres://me:hunter2@db/shop',
  'aws configure set aws_secret_access_key hunter2',
  'gh secret set NAME hunter2',
  'run sk-hunter2',
  'run 9f3Ahunter2Qz81LmX0',
  "python -c 'print(hunter2)",
  'ls # hunter2',
  'mysql -uroot -phunter db',
  'sudo /usr/bin/printf hunter2',
  'gh pr create -t hunter2 -b hunter2',
  'curl -d hunter2 example.com',
  'npm config set //example.com/:_authToken hunter2',
])('keeps nothing private of %j', (command) => {
  expect(summarizeArguments('Bash', { command })).not.toContain('hunter');
});

test.each(['a ', '"', '<<', '\\', 'a=', ';'])(
  'is short for a command of a million times %j',
  (piece) => {
    expect(summarizeArguments('Bash', { command: piece.repeat(1e6) }).length).toBeLessThanOrEqual(
      240,
    );
  },
);
