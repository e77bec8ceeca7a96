/** Reduces a shell command to its programs, flags and plain operands. Linear in its length. */

const OMITTED = '…';

const TOKEN =
  /#[^\n]*|&&|\|\||\d?>&\d|<<-?<?|\d?>>?|[\n;|&()<`]|(?:[^\s;|&()<>`"'\\]+|<redacted:\d+>|\\[\s\S]|"[^"\\]*(?:\\[\s\S][^"\\]*)*"?|'[^']*'?)+/g;
const SEPARATORS = new Set(['\n', ';', '&&', '||', '|', '&', '(', ')', '`']);
const HEREDOC = /(?<!<)<<-?[ \t]*\\?(["']?)([A-Za-z_][\w.-]*)\1/;
const SHELL_WRAPPER = /^\s*(?:\S*\/)?(?:ba|z|da)?sh\s+-l?c\s+(["'])([\s\S]*)\1\s*$/;

/** Programs whose operands are text or credentials, and not the names of work to do. */
const PRIVATE_PROGRAMS =
  /^(echo|printf|say|sshpass|htpasswd|passwd|chpasswd|login|secret|secrets|auth|claude|codex)$/;
/** Flags and keys that a secret or a message follows. */
const PRIVATE_KEY =
  /pass|pwd|token|secret|key|auth|bearer|credential|cookie|^(-[a-z]?m|-[HupaA]|--(message|body|title|prompt|header|user|data.*))$/i;
const TOKEN_PREFIX = /^(sk|pk|rk|gh[pousr]|github_pat|glpat|hf|npm|xox[a-z])[-_]\w|^(AKIA|eyJ)/;

/** More than this much, without here-documents, is not looked at. */
const MAX_SCANNED = 8192;

export function summarizeCommand(command: string, maxLength: number): string {
  const script = withoutHeredocs(SHELL_WRAPPER.exec(command)?.[2] ?? command);
  const words: string[] = [];
  let length = 0;
  let previous = '';
  let isPrivate = false;
  for (const [token] of script.matchAll(TOKEN)) {
    if (token.startsWith('#') || token === '\\\n') continue;
    const isSeparator = SEPARATORS.has(token);
    let word = token === '\n' ? ';' : token;
    if (isSeparator) isPrivate = false;
    else if (!/^\d?[<>]/.test(token)) word = isPrivate ? OMITTED : summarizeWord(token, previous);
    isPrivate ||= PRIVATE_PROGRAMS.test(token);
    previous = token;
    const last = words.at(-1) ?? ';';
    if ((word === OMITTED && last === OMITTED) || (word === ';' && SEPARATORS.has(last))) continue;
    length += word.length + 1;
    if (length > maxLength) break;
    words.push(word);
  }
  if (words.at(-1) === ';') words.pop();
  return words.join(' ');
}

function withoutHeredocs(command: string): string {
  let script = '';
  let terminator: string | undefined;
  for (const line of command.split('\n')) {
    if (terminator !== undefined) {
      if (line.trim() === terminator) terminator = undefined;
      continue;
    }
    script += `${line.slice(0, MAX_SCANNED)}\n`;
    if (script.length > MAX_SCANNED) break;
    terminator = HEREDOC.exec(line)?.[2];
  }
  return script;
}

function summarizeWord(word: string, previous: string): string {
  const isKey = previous.startsWith('-') || /^[\w.:/-]+$/.test(previous);
  const followsKey = isKey && !previous.includes('=') && PRIVATE_KEY.test(previous);
  if (previous === '<<<' || (followsKey && !word.startsWith('-'))) return OMITTED;
  const [, key, value] = /^([\w.-]{1,40})=([\s\S]*)$/.exec(word) ?? [];
  if (key !== undefined) {
    const isSetting = !PRIVATE_KEY.test(key) && /^(\d{1,6}[a-z]{0,2}|true|false)$/.test(value);
    return `${key}=${isSetting ? value : OMITTED}`;
  }
  // A password may be joined to its flag, as in mysql's -p.
  if (/^-[pu](?![a-z]{0,7}$)/.test(word)) return word.slice(0, 2);
  return hostOf(word) ?? (isPlain(word) ? word : OMITTED);
}

/** The host of a URL, without its user, password, path or query. */
export function hostOf(text: string): string | undefined {
  const authority = /^["']?[a-z][\w+]{1,15}:\/\/([^/?#\s"']*)/i.exec(text)?.[1];
  if (authority === undefined) return undefined;
  return (
    /^([\w.-]{1,64})(:\d+)?$/.exec(authority.slice(authority.lastIndexOf('@') + 1))?.[1] ?? OMITTED
  );
}

/** Not quoted, not an address or a pair of credentials, and with no part that looks random. */
function isPlain(word: string): boolean {
  if (word.length > 80 || !/^[\w./*~$+,:%^{}[\]!-]+$/.test(word) || TOKEN_PREFIX.test(word)) {
    return false;
  }
  return !word.split(/[^A-Za-z\d]/).some((part) => part.length >= (/\d/.test(part) ? 12 : 32));
}
