// `node:timers/promises`.

import * as timers from "../timers.js";

function abortError(signal) {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

/** Waits until the timer that `start` sets has fired. */
function wait(start, clear, value, { signal } = {}) {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) throw abortError(signal);
    const abort = () => {
      clear(timer);
      reject(abortError(signal));
    };
    const timer = start(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    });
    signal?.addEventListener("abort", abort, { once: true });
  });
}

export function setTimeout(delay, value, options) {
  return wait((fire) => timers.setTimeout(fire, delay), timers.clearTimeout, value, options);
}

export function setImmediate(value, options) {
  return wait(timers.setImmediate, timers.clearImmediate, value, options);
}

export async function* setInterval(delay, value, options) {
  for (;;) yield await setTimeout(delay, value, options);
}

export const scheduler = {
  wait: (delay, options) => setTimeout(delay, undefined, options),
  yield: () => setImmediate(),
};
