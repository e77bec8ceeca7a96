import { printable } from '../../base/text.js';

const WIDTH = 100;

/** Breaks a paragraph between words. Later lines are indented as far as `lead` is long. */
export function wrap(text: string, lead = ''): string {
  const lines: string[] = [];
  for (const word of printable(text).split(' ')) {
    const last = lines.length - 1;
    const fits = last >= 0 && lead.length + lines[last].length + 1 + word.length <= WIDTH;
    if (fits) lines[last] += ` ${word}`;
    else lines.push(word);
  }
  return lead + lines.join(`\n${' '.repeat(lead.length)}`);
}
