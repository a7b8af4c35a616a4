/**
 * Write a Toolbay tool as one call of `buildTool`.
 *
 * HTTP requests go through the standard `fetch`, to the origins that the operator granted.
 */

export { CallError, call, context, log, progress } from "./host.js";
export { KeyValueError, keyValue } from "./key-value.js";
export { InvalidArguments, Output, buildTool } from "./tools.js";
