// Running an ES module for a caller that cannot wait.

import { get_promise_details as promiseDetails } from "native:internal/binding/util";

import { native } from "../native.js";
import { forgetRejections } from "../tasks.js";

const PENDING = 0;
const REJECTED = 2;

/** Runs the module `name`, and gives its exports. */
export function evaluateNow(name) {
  const [finished, importer] = native.evaluateModule(name);
  const [state, reason] = promiseDetails(finished);
  if (state === REJECTED) {
    forgetRejections(reason);
    throw reason;
  }
  if (state === PENDING) {
    const message = `require() cannot be used on ${name}, which has a top-level await. Use import() instead.`;
    throw Object.assign(new Error(message), { code: "ERR_REQUIRE_ASYNC_MODULE" });
  }
  return importer.namespace;
}
