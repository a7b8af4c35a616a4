// `node:async_hooks`. QuickJS carries one value across each `await`: here a map from each storage to its store.

import { native } from "../native.js";
import { inContext } from "../tasks.js";

let nextAsyncId = 2;

const contextWith = (storage, store) => new Map(native.asyncContext()).set(storage, store);

export class AsyncLocalStorage {
  #defaultValue;

  constructor(options) {
    this.#defaultValue = options?.defaultValue;
  }

  static bind(callback) {
    return AsyncResource.bind(callback);
  }

  static snapshot() {
    return AsyncResource.bind((callback, ...args) => callback(...args));
  }

  getStore() {
    const context = native.asyncContext();
    return context?.has(this) ? context.get(this) : this.#defaultValue;
  }

  run(store, callback, ...args) {
    return inContext(contextWith(this, store), callback, undefined, args);
  }

  exit(callback, ...args) {
    return this.run(undefined, callback, ...args);
  }

  enterWith(store) {
    native.swapAsyncContext(contextWith(this, store));
  }

  disable() {
    native.asyncContext()?.delete(this);
  }
}

export class AsyncResource {
  #context = native.asyncContext();
  #id = nextAsyncId++;

  static bind(callback, type, receiver) {
    return new AsyncResource(type).bind(callback, receiver);
  }

  runInAsyncScope(callback, receiver, ...args) {
    return inContext(this.#context, callback, receiver, args);
  }

  bind(callback, receiver) {
    const context = this.#context;
    function bound(...args) {
      return inContext(context, callback, receiver ?? this, args);
    }
    return Object.defineProperty(bound, "length", { value: callback.length });
  }

  asyncId() {
    return this.#id;
  }

  triggerAsyncId() {
    return 0;
  }

  emitDestroy() {
    return this;
  }
}

/** No hook is ever called. Libraries that trace with them fall back to having no context. */
export function createHook() {
  const hook = { enable: () => hook, disable: () => hook };
  return hook;
}

export const executionAsyncId = () => 1;
export const triggerAsyncId = () => 0;
export const executionAsyncResource = () => ({});
/** The vendored `worker_threads` reports its ports here. */
export function _emitInit() {}
