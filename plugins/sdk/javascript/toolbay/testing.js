/** A stand-in for the host, for unit tests that call a tool's `execute` directly. */

import { connect } from "./host.js";

/**
 * Answers the SDK's functions from now on, and records logs and progress.
 *
 * @param {{config?: object, tools?: Record<string, (args: any) => any>}} [options]
 * @returns {{logs: object[], reports: object[]}}
 */
export function fakeHost({ config = {}, tools = {} } = {}) {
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
  });
  return { logs, reports };
}
