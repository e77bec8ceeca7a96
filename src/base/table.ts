import { printable } from './text.js';

/**
 * Lays out rows for a terminal. The first `textColumns` are aligned left and the rest right.
 * A heading may hold line breaks.
 */
export function formatTable(
  headings: readonly string[],
  rows: readonly (readonly string[])[],
  textColumns = 1,
): string {
  const parts = headings.map((heading) => heading.split('\n'));
  const height = Math.max(...parts.map((lines) => lines.length));
  const head = Array.from({ length: height }, (_, line) =>
    parts.map((lines) => lines[line - (height - lines.length)] ?? ''),
  );
  const cells = [...head, ...rows].map((row) => row.map(printable));
  const widths = headings.map((_, column) =>
    cells.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  const align = (cell: string, column: number): string =>
    column < textColumns ? cell.padEnd(widths[column]) : cell.padStart(widths[column]);
  const lines = cells.map((row) => row.map(align).join('  ').trimEnd());
  lines.splice(height, 0, widths.map((width) => '─'.repeat(width)).join('  '));
  return lines.join('\n');
}
