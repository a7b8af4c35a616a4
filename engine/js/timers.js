// Timers. They are only data here: each turn runs those that are due, and tells the host when the next one is.

import { monotonic_now as monotonicNow } from "native:perf_hooks";

import { native } from "./native.js";
import { runTask } from "./tasks.js";

const MAX_DELAY = 2 ** 31 - 1;

/** The timers that are set, with the next one last. */
const queue = [];
/** The timers that the program knows by number. */
const byNumber = new Map();
let immediates = [];
let nextNumber = 1;
/** What is added to the clock, which starts again in each copy of a snapshot. */
let clockOffset = 0;
let pausedAt = 0;

const now = () => monotonicNow() + clockOffset;

/** Notes the time at which a snapshot is taken. */
export function pauseClock() {
  pausedAt = now();
}

/** Goes on from that time, so that a timer has as long left as it had then. */
export function resumeClock() {
  clockOffset = pausedAt - monotonicNow();
}

class Task {
  #isReferenced = true;
  _destroyed = false;

  constructor(callback, args) {
    if (typeof callback !== "function") {
      const message = 'The "callback" argument must be of type function';
      throw Object.assign(new TypeError(message), { code: "ERR_INVALID_ARG_TYPE" });
    }
    this._callback = callback;
    this._args = args;
    this._context = native.asyncContext();
  }

  // A server lives for as long as its stdin is open, so whether a timer would keep it alive changes nothing.
  ref() {
    this.#isReferenced = true;
    return this;
  }

  unref() {
    this.#isReferenced = false;
    return this;
  }

  hasRef() {
    return this.#isReferenced;
  }
}

class Immediate extends Task {}

class Timeout extends Task {
  #number;

  constructor(callback, delay, args, repeats) {
    super(callback, args);
    this._idleTimeout = delay >= 1 && delay <= MAX_DELAY ? Math.trunc(delay) : 1;
    this._repeat = repeats ? this._idleTimeout : null;
    enqueue(this);
  }

  refresh() {
    if (this._destroyed) return this;
    dequeue(this);
    enqueue(this);
    return this;
  }

  close() {
    this._destroyed = true;
    dequeue(this);
    byNumber.delete(this.#number);
    return this;
  }

  [Symbol.dispose]() {
    this.close();
  }

  [Symbol.toPrimitive]() {
    this.#number ??= nextNumber++;
    byNumber.set(this.#number, this);
    return this.#number;
  }
}

/** The index of the first timer that is due no later than `due`. */
function positionOf(due) {
  let low = 0;
  let high = queue.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (queue[middle]._due > due) low = middle + 1;
    else high = middle;
  }
  return low;
}

function enqueue(timer) {
  timer._due = now() + timer._idleTimeout;
  queue.splice(positionOf(timer._due), 0, timer);
}

function dequeue(timer) {
  const index = queue.indexOf(timer, positionOf(timer._due));
  if (index !== -1) queue.splice(index, 1);
}

export function runTimers() {
  if (queue.length === 0) return;
  const time = now();
  while (queue.length > 0 && queue.at(-1)._due <= time) {
    const timer = queue.pop();
    if (timer._repeat) enqueue(timer);
    runTask(timer._callback, timer._context, timer, timer._args);
  }
}

export function runImmediates() {
  const batch = immediates;
  immediates = [];
  for (const task of batch) {
    if (!task._destroyed) runTask(task._callback, task._context, task, task._args);
  }
}

/** The milliseconds until something is due, or `undefined` if nothing ever will be. */
export function timeToNext() {
  if (immediates.length > 0) return 0;
  return queue.length > 0 ? Math.max(0, Math.ceil(queue.at(-1)._due - now())) : undefined;
}

export function setTimeout(callback, delay, ...args) {
  return new Timeout(callback, Number(delay), args, false);
}

export function setInterval(callback, delay, ...args) {
  return new Timeout(callback, Number(delay), args, true);
}

export function setImmediate(callback, ...args) {
  const task = new Immediate(callback, args);
  immediates.push(task);
  return task;
}

export function clearTimeout(timer) {
  if (timer instanceof Timeout) timer.close();
  else if (typeof timer === "number" || typeof timer === "string") byNumber.get(Number(timer))?.close();
}

export function clearImmediate(task) {
  if (task instanceof Immediate) task._destroyed = true;
}

export { clearTimeout as clearInterval };

const PROMISIFY = Symbol.for("nodejs.util.promisify.custom");
setTimeout[PROMISIFY] = (delay, value) => new Promise((resolve) => setTimeout(resolve, delay, value));
setImmediate[PROMISIFY] = (value) => new Promise((resolve) => setImmediate(resolve, value));
