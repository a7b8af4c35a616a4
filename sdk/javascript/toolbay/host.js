/** What a running tool can ask of the host. */

/**
 * @typedef {"debug" | "info" | "warn" | "error"} Level
 *
 * @typedef {object} Context
 * @property {string} callId
 * @property {string} principal
 * @property {Record<string, any>} config
 * @property {{name: string, path: string, access: "read" | "write"}[]} folders
 * @property {string | null} cwd
 * @property {number} remainingMs
 *
 * @typedef {object} Host The `host` interface of the plugin world, with the key-value store.
 * @property {(level: Level, message: string) => void} log
 * @property {(done: number, total?: number, message?: string) => void} progress
 * @property {() => string} context
 * @property {(tool: string, args: string) => string} call
 * @property {import("./key-value.js").Store} store
 */

/** @type {Host | undefined} */
let current;

/** @param {Host | undefined} host */
export function connect(host) {
  current = host;
}

/** @returns {Host} */
export function connected() {
  if (!current) {
    throw new Error("there is no host outside a call: do this inside `execute`, or in a unit test use fakeHost");
  }
  return current;
}

/** A dependency's tool failed. `code` is the host's error code, such as `TIMEOUT`. */
export class CallError extends Error {
  name = "CallError";

  /**
   * @param {string} tool
   * @param {{code: string, message: string}} error
   */
  constructor(tool, { code, message }) {
    super(`${tool} failed with ${code}: ${message}`);
    this.code = code;
  }
}

/**
 * Writes a line to the call log. Outside a call it does nothing.
 *
 * @param {string} message
 * @param {Level} [level]
 */
export function log(message, level = "info") {
  current?.log(level, String(message));
}

/**
 * Tells the caller how far the work has come. Outside a call it does nothing.
 *
 * @param {number} done
 * @param {number} [total]
 * @param {string} [message]
 */
export function progress(done, total, message) {
  current?.progress(done, total, message);
}

/**
 * Gives the plugin's config, and who is calling.
 *
 * @returns {Context}
 */
export function context() {
  return JSON.parse(connected().context());
}

/**
 * Gives the output of a tool of one of the manifest's `dependencies`, or throws `CallError`.
 *
 * @param {string} tool
 * @param {object} [args]
 * @returns {any}
 */
export function call(tool, args = {}) {
  const result = JSON.parse(connected().call(tool, JSON.stringify(args)));
  if (!result.ok) throw new CallError(tool, result.error);
  return result.output;
}
