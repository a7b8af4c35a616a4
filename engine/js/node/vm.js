// `node:vm`. There is one realm, so a context is only an object whose keys are in scope. It isolates nothing.

import { native } from "../native.js";

const contexts = new WeakSet();
const evaluateWithin = new Function("scope", "source", "with (scope) return eval(source);");

const filenameIn = (options) => (typeof options === "string" ? options : options?.filename) ?? "evalmachine.<anonymous>";

export function createContext(object = {}) {
  contexts.add(object);
  return object;
}

export const isContext = (object) => contexts.has(object);
export const runInThisContext = (source, options) => native.evaluateScript(source, filenameIn(options));
export const runInContext = (source, context = {}) => evaluateWithin.call(context, context, source);
export const compileFunction = (source, parameters = []) => new Function(...parameters, source);
export const constants = {};
export { runInContext as runInNewContext };

export class Script {
  #source;
  #options;

  constructor(source, options) {
    this.#source = source;
    this.#options = options;
  }

  runInThisContext() {
    return runInThisContext(this.#source, this.#options);
  }

  runInContext(context) {
    return runInContext(this.#source, context);
  }

  runInNewContext(context) {
    return runInContext(this.#source, context);
  }
}
