/** Reduces a shell command to its programs, flags and plain operands. Linear in its length. */

const OMITTED = '…';

const TOKEN =
  /#[^\n]*|&&|\|\||\d?>&\d|<<-?<?|\d?>>?|[\n;|&()<`]|(?:[^\s;|&()<>`"'\\]+|\\[\s\S]|"[^"\\]*(?:\\[\s\S][^"\\]*)*"?|'[^']*'?)+/g;
const SEPARATORS = new Set(['\n', ';', '&&', '||', '|', '&', '(', ')', '`']);
const HEREDOC = /(?<!<)<<-?[ \t]*(?:"([^"]+)"|'([^']+)'|\\?([^\s\d;|&()<>][^\s;|&()<>]*))/g;
const SHELL_WRAPPER = /^\s*(?:\S*\/)?(?:ba|z|da)?sh\s+-l?c\s+(?:"([^"]*)"|'([^']*)')\s*$/;

/** Programs and subcommands whose operands are text or credentials, and not names of work to do. */
const PRIVATE_PROGRAM = /^(echo|printf|say|sshpass|htpasswd|passwd|login|secrets?|claude|codex)$/;
/** Flags and keys that a secret or a message follows. */
const PRIVATE_KEY =
  /pass|pwd|token|secret|key|auth|bearer|credential|cookie|^--(message|body|title|prompt|header|user|data.*)$/i;
/** Short flags mean what the program says. These are taken as private, unless it is known to differ. */
const PRIVATE_FLAGS = [
  { flag: /^-[a-z]?m$/, except: /^(python[\d.]*|pytest|uv|poetry|go|grep|rg)$/ },
  { flag: /^-[Hupa]$/, except: /^(git|go|cargo|npx|tsc|mkdir|ls|cp|diff|grep|rg|pytest)$/ },
];
/** Flags of single programs that a message or a request's body follows. */
const PRIVATE_FLAGS_OF = new Map([
  ['gh', /^-[tb]$/],
  ['curl', /^-[dbF]$/],
]);
/** Programs that take a password joined to `-p`, so that it cannot be told from more flags. */
const JOINS_PASSWORD = /^(mysql|mariadb|7z)/;
const TOKEN_PREFIX = /^(sk|pk|rk|gh[pousr]|github_pat|glpat|hf|npm|xox[a-z])[-_]\w|^(AKIA|eyJ)/;

/** More than this much, without here-documents, is not looked at. */
const MAX_SCANNED = 8192;

export function summarizeCommand(command: string, maxLength: number): string {
  const wrapped = SHELL_WRAPPER.exec(command);
  const words: string[] = [];
  let length = 0;
  for (const word of summarizeTokens(withoutHeredocs(wrapped?.[1] ?? wrapped?.[2] ?? command))) {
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
  let terminators: string[] = [];
  for (const whole of command.split('\n')) {
    if (terminators.length > 0) {
      if (whole.trim() === terminators[0]) terminators.shift();
      continue;
    }
    // Logs that were cleaned for sharing have markers that would read as redirections.
    const line = whole.slice(0, MAX_SCANNED).replace(/<redacted(:\d+)?>/g, OMITTED);
    script += `${line}\n`;
    if (script.length > MAX_SCANNED) break;
    terminators = [...line.matchAll(HEREDOC)].map((match) => match[1] ?? match[2] ?? match[3]);
  }
  return script;
}

function* summarizeTokens(script: string): Iterable<string> {
  let program = '';
  let previous = '';
  let isPrivate = false;
  // In "$( … )" quotes start anew, so what looks unquoted there may be text.
  let openParentheses = 0;
  for (const [token] of script.matchAll(TOKEN)) {
    if (openParentheses > 0 || /^[^'"]*".*\$\(/s.test(token)) {
      openParentheses += token.split('(').length - token.split(')').length;
      yield OMITTED;
    } else if (SEPARATORS.has(token)) {
      [program, isPrivate] = ['', false];
      yield token === '\n' ? ';' : token;
    } else if (/^\d?(>&\d|<+-?|>+)$/.test(token)) {
      yield token;
    } else if (!token.startsWith('#') && token !== '\\\n') {
      yield isPrivate || isPrivateOperand(token, previous, program)
        ? OMITTED
        : summarizeWord(token, program);
      isPrivate ||= PRIVATE_PROGRAM.test(token.replace(/^\/(\w+\/)*bin\//, ''));
      if (program === '' && !token.includes('=')) program = token.slice(token.lastIndexOf('/') + 1);
    }
    openParentheses = Math.max(0, openParentheses);
    previous = token;
  }
}

function isPrivateOperand(word: string, previous: string, program: string): boolean {
  if (previous === '<<<') return true;
  // A setting's name may follow an address, as in npm's //HOST/:_authToken.
  const key = previous.replace(/^\/\/[^:]*:/, '');
  if (word.startsWith('-') || !/^[\w.:-]+$/.test(key)) return false;
  return (
    PRIVATE_KEY.test(key) ||
    PRIVATE_FLAGS_OF.get(program)?.test(key) ||
    PRIVATE_FLAGS.some(({ flag, except }) => flag.test(previous) && !except.test(program))
  );
}

function summarizeWord(word: string, program: string): string {
  const [, key, value] = /^([\w.-]{1,40})=([\s\S]*)$/.exec(word) ?? [];
  if (key !== undefined) {
    const isSetting = !PRIVATE_KEY.test(key) && /^(\d{1,6}[a-z]{0,2}|true|false)$/.test(value);
    return `${key}=${isSetting ? value : OMITTED}`;
  }
  // A password may be joined to its flag, as in mysql's -p.
  const isJoined = JOINS_PASSWORD.test(program) ? /^-[pu]/ : /^-[pu](?![a-z]{0,7}$)/;
  if (isJoined.test(word)) return word.slice(0, 2);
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
