// What the vendored `process` and `console` expect of their native halves. The names are theirs.

import { monotonic_now as monotonicNow } from "native:perf_hooks";

import { native } from "../native.js";

const watched = new Set();
let hasReadWatched = false;

/** From now on, notes whether the program looks at one of these variables, or lists them all. */
export function watchVariables(names) {
  for (const name of names) watched.add(name);
}

export const hasReadWatchedVariable = () => hasReadWatched;

export const get_env = () =>
  new Proxy(
    {},
    {
      get(variables, name) {
        hasReadWatched ||= watched.has(name);
        return variables[name];
      },
      getOwnPropertyDescriptor(variables, name) {
        hasReadWatched ||= watched.has(name);
        return Reflect.getOwnPropertyDescriptor(variables, name);
      },
      ownKeys(variables) {
        hasReadWatched ||= watched.size > 0;
        return Reflect.ownKeys(variables);
      },
    },
  );

export const get_args = () => ["node"];
export const get_cwd = () => "/";
export const chdir = (folder) => native.setWorkingFolder(folder);
export const hrtime_ns = () => BigInt(Math.round(monotonicNow() * 1e6));
export const memory_usage = () => [native.heapBytes(), native.heapBytes(), 0, 0];
export const timestamp = () => Date.now();

export const has_typescript_runtime = () => false;
export const typescript_runtime_mode = () => "transform";
export const is_logging_enabled = () => false;

// `process.js` replaces the streams that would use these.
export const write_stdout = undefined;
export const write_stderr = undefined;
export const await_runtime_idle = undefined;
