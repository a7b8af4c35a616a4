// What Node's modules export, and the vendored ones lack.
//
// An ES module does not load if one name that it imports is missing, even a name that it never uses. So each of
// these is there, and those that the engine cannot provide fail only when they are called.

import { FileHandle } from "node/fs_promises.js";

import { createInterface } from "./readline.js";

FileHandle.prototype.readLines = function readLines(options) {
  return createInterface({ input: this.createReadStream(options) });
};

const UNSUPPORTED = {
  assert: "Assert",
  buffer: "transcode",
  cluster: "Worker",
  crypto: "Cipher Decipher X509Certificate setEngine",
  events: "EventEmitterAsyncResource",
  fs: "glob globSync",
  "fs/promises": "glob",
  module: "SourceMap findPackageJSON registerHooks runMain stripTypeScriptTypes",
  perf_hooks: "Performance PerformanceMark PerformanceMeasure PerformanceObserverEntryList PerformanceResourceTiming",
  process: "execve loadEnvFile",
  "readline/promises": "Readline",
  util: "MIMEParams MIMEType diff getSystemErrorMap getSystemErrorMessage getSystemErrorName",
  v8: "GCProfiler",
  vm: "measureMemory",
};

const doNothing = () => {};

/** For each module, a function from its exports to what they lack. */
const ADDITIONS = {
  buffer: () => ({ atob, btoa }),
  console: () => ({ profile: doNothing, profileEnd: doNothing, timeStamp: doNothing }),
  fs: ({ constants: { F_OK, R_OK, W_OK, X_OK } }) => ({ F_OK, R_OK, W_OK, X_OK }),
  http: () => ({ setMaxIdleHTTPParsers: doNothing }),
  module: () => ({ flushCompileCache: doNothing, getCompileCacheDir: doNothing, setSourceMapsSupport: doNothing }),
  perf_hooks: () => ({ monitorEventLoopDelay: emptyHistogram }),
  process: () => ({ getActiveResourcesInfo: () => [], ref: doNothing, unref: doNothing }),
  stream: () => ({
    isDestroyed: (stream) => stream.destroyed === true,
    isReadable: (stream) => stream.readable === true,
    isWritable: (stream) => stream.writable === true,
  }),
  util: ({ debuglog }) => ({ debug: debuglog }),
  worker_threads: () => ({ SHARE_ENV: Symbol.for("nodejs.worker_threads.SHARE_ENV"), markAsUncloneable: doNothing }),
};

/** Completes the `exports` of the built-in module `name`, and gives them back. */
export function supplement(name, exports) {
  const additions = ADDITIONS[name]?.(exports) ?? {};
  for (const member of UNSUPPORTED[name]?.split(" ") ?? []) additions[member] = unsupported(name, member);
  return Object.assign(exports, additions);
}

/** Monitoring libraries start one as they load, and the program never waits within a turn. */
function emptyHistogram() {
  const measures = { count: 0, min: 0, max: 0, mean: 0, stddev: 0, percentile: () => 0 };
  return { ...measures, enable: doNothing, disable: doNothing, reset: doNothing };
}

function unsupported(module, member) {
  return function () {
    const message = `${member} of node:${module} is not supported in the sandbox`;
    throw Object.assign(new Error(message), { code: "ERR_FEATURE_UNAVAILABLE_ON_PLATFORM" });
  };
}
