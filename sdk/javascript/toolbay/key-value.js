/** Data that outlasts a call. The manifest asks for it with `capabilities.key_value`. */

import { connected } from "./host.js";

/**
 * The host's side. Its values are JSON text.
 *
 * @typedef {object} Store
 * @property {(key: string) => string | undefined} get
 * @property {(key: string, text: string) => void} set
 * @property {(key: string) => void} delete
 * @property {(cursor: any) => {keys: string[], cursor?: any}} list
 * @property {(key: string, delta: number) => number} increment
 * @property {(key: string, expected: string | undefined, text: string) => boolean} swap Sets the key if it is as expected.
 */

const DENIED =
  "the key-value store refused this: the manifest must ask for `capabilities.key_value`, and a read-only call may not write";

/** The store refused an operation, as it does when the quota is full. */
export class KeyValueError extends Error {
  name = "KeyValueError";

  /** @param {string} [message] There is none for a denial. */
  constructor(message = DENIED) {
    super(message);
  }
}

const store = () => connected().store;
const parse = (text) => (text === undefined ? undefined : JSON.parse(text));

function checked(key) {
  if (typeof key !== "string" || !key.isWellFormed()) throw new TypeError("a key must be a string of valid Unicode");
  return key;
}

function toJson(value) {
  const text = JSON.stringify(value);
  if (text === undefined) throw new TypeError("the value has no JSON form; to remove a key, use keyValue.delete");
  return text;
}

/** The plugin's own keys. A value is anything that JSON can hold. */
export const keyValue = Object.freeze({
  /** Gives the value of `key`, or `undefined`. */
  get: (key) => parse(store().get(checked(key))),

  set(key, value) {
    store().set(checked(key), toJson(value));
  },

  delete(key) {
    store().delete(checked(key));
  },

  /** Gives all the keys, sorted. */
  keys() {
    const keys = [];
    let cursor;
    do {
      const page = store().list(cursor);
      keys.push(...page.keys);
      cursor = page.cursor;
    } while (cursor != null);
    return keys.sort();
  },

  /** Adds to a whole number in one step, and gives the sum. A missing key counts as 0. */
  increment(key, by = 1) {
    if (!Number.isSafeInteger(by)) throw new TypeError("a key is incremented by a whole number");
    return store().increment(checked(key), by);
  },

  /** Sets `key` to `change(value)` in one step, and gives that. If another call gets in first, `change` runs again. */
  update(key, change) {
    for (;;) {
      const current = store().get(checked(key));
      const value = change(parse(current));
      if (value instanceof Promise) throw new TypeError("keyValue.update takes a function that is not async");
      if (store().swap(key, current, toJson(value))) return value;
    }
  },
});
