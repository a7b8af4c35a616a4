// The host, as the SDK expects to find it.

import { ask, askForText, textOf } from "../host.js";
import { utf8 } from "../native.js";
import { KeyValueError } from "../sdk/key-value.js";

const LEVELS = ["debug", "info", "warn", "error"];

function askStore(question, body) {
  const answer = ask({ type: "keyValue", ...question }, body);
  if (answer.isDenied || answer.error) throw new KeyValueError(answer.error);
  return answer;
}

/** @type {import("../sdk/key-value.js").Store} */
const store = {
  get(key) {
    const answer = askStore({ operation: "get", key });
    return answer.result ? textOf(answer) : undefined;
  },
  set: (key, text) => askStore({ operation: "set", key }, text),
  delete: (key) => askStore({ operation: "delete", key }),
  list: (cursor) => askStore({ operation: "list", cursor }).result,
  increment: (key, delta) => askStore({ operation: "increment", key, delta }).result,
  swap(key, expected, text) {
    const expectedLen = expected === undefined ? undefined : utf8(expected).length;
    return askStore({ operation: "swap", key, expectedLen }, (expected ?? "") + text).result;
  },
};

/** @type {import("../sdk/host.js").Host} */
export const host = {
  log(level, message) {
    if (!LEVELS.includes(level)) throw new TypeError(`a log's level is one of ${LEVELS.join(", ")}`);
    ask({ type: "log", level }, message);
  },
  progress(done, total, message) {
    ask({ type: "progress", done: Number(done), total: Number(total ?? NaN) }, String(message ?? ""));
  },
  context: () => askForText({ type: "context" }),
  call: (tool, args) => askForText({ type: "call", tool: String(tool).toWellFormed() }, args),
  store,
};
