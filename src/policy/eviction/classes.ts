/** Eviction keys for whole classes of context, which leave room between them for any seconds. */
export const CLASS_KEYS = {
  /** Nobody will ask for it again. */
  abandoned: 2e12,
  /** The reply made no call: the session waits for a person, or has ended. */
  person: 1e12,
  /** Its request is already waiting. */
  wanted: -1,
} as const;
