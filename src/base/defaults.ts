/** Top-level sessions at once, where no load is given. */
export const DEFAULT_CONCURRENCY = 24;
