/** A stand-in for the host, for unit tests that call a tool's `execute` directly. */

import { connect } from "./host.js";

/**
 * Answers the SDK's functions from now on, and records logs and progress. `values` are the plugin's keys, which
 * the tool changes in place.
 *
 * @param {{config?: object, tools?: Record<string, (args: any) => any>, values?: Map<string, any>}} [options]
 * @returns {{logs: object[], reports: object[], values: Map<string, any>}}
 */
export function fakeHost({ config = {}, tools = {}, values = new Map() } = {}) {
  const logs = [];
  const reports = [];
  const context = { callId: "test", principal: "test", config, folders: [], cwd: null };
  const notFound = { code: "TOOL_NOT_FOUND", message: "fakeHost was not given this tool" };
  connect({
    log: (level, message) => logs.push({ level, message }),
    progress: (done, total, message) => reports.push({ done, total, message }),
    context: () => JSON.stringify({ ...context, remainingMs: 30_000 }),
    call: (tool, args) =>
      JSON.stringify(
        Object.hasOwn(tools, tool)
          ? { ok: true, output: tools[tool](JSON.parse(args)) }
          : { ok: false, error: notFound },
      ),
    store: storeOver(values),
  });
  return { logs, reports, values };
}

/** @returns {import("./key-value.js").Store} */
function storeOver(values) {
  const get = (key) => JSON.stringify(values.get(key));
  const set = (key, text) => values.set(key, JSON.parse(text));
  return {
    get,
    set,
    delete: (key) => values.delete(key),
    list: () => ({ keys: [...values.keys()] }),
    increment: (key, delta) => values.set(key, (values.get(key) ?? 0) + delta).get(key),
    swap(key, expected, text) {
      const isUnchanged = get(key) === expected;
      if (isUnchanged) set(key, text);
      return isUnchanged;
    },
  };
}
