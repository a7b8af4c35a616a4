// Running one callback as Node does: then each `nextTick`, then each promise callback, and then the news of
// any rejection that nothing handled.

import { native } from "./native.js";

let ticks = [];
/** The reason of each promise that was rejected, and has no handler so far. */
const unhandled = new Map();
let lastResort = (error) => {
  console.error(error?.stack ?? error);
  process.exit(1);
};

native.hooks.trackRejection = (promise, reason, isHandled) => {
  if (isHandled) unhandled.delete(promise);
  else unhandled.set(promise, reason);
};

export function nextTick(callback, ...args) {
  if (typeof callback !== "function") throw new TypeError('The "callback" argument must be of type function');
  ticks.push({ callback, args, context: native.asyncContext() });
}

/** Calls `callback` with `context` as what AsyncLocalStorage reads. */
export function inContext(context, callback, receiver, args) {
  const outer = native.swapAsyncContext(context);
  try {
    return Reflect.apply(callback, receiver, args);
  } finally {
    native.swapAsyncContext(outer);
  }
}

/** Runs `callback`, and all that follows from it without waiting. */
export function runTask(callback, context, receiver, args = []) {
  guarded(callback, context, receiver, args);
  do {
    do {
      runTicks();
      runJobs();
    } while (ticks.length > 0);
  } while (reportRejections());
}

/** Forgets the rejections with this reason, which the caller is about to throw. */
export function forgetRejections(reason) {
  for (const [promise, theirs] of unhandled) {
    if (theirs === reason) unhandled.delete(promise);
  }
}

/** Has `handle` take any exception that nothing catches, so that it does not end the program. */
export function catchUncaught(handle) {
  lastResort = handle;
}

/** Ends the program with `error`, unless it listens for uncaught exceptions. */
export function reportUncaught(error, origin = "uncaughtException") {
  try {
    process.emit("uncaughtExceptionMonitor", error, origin);
    if (process.emit("uncaughtException", error, origin)) return;
  } catch (second) {
    console.error(second);
  }
  lastResort(error);
}

function guarded(callback, context, receiver, args) {
  try {
    inContext(context, callback, receiver, args);
  } catch (error) {
    reportUncaught(error);
  }
}

function runTicks() {
  while (ticks.length > 0) {
    const batch = ticks;
    ticks = [];
    for (const { callback, args, context } of batch) guarded(callback, context, undefined, args);
  }
}

function runJobs() {
  for (;;) {
    try {
      return native.runJobs();
    } catch (error) {
      reportUncaught(error);
    }
  }
}

/** Says whether there were any. */
function reportRejections() {
  if (unhandled.size === 0) return false;
  const rejections = [...unhandled];
  unhandled.clear();
  for (const [promise, reason] of rejections) {
    guarded(() => process.emit("unhandledRejection", reason, promise) || reportUncaught(reason, "unhandledRejection"), undefined, undefined, []);
  }
  return true;
}
