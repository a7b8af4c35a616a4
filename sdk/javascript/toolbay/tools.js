/** `buildTool`, and the tools that it has registered. */

import { parseArguments, toJsonSchema } from "./schemas.js";

/**
 * @typedef {object} Tool
 * @property {string} name
 * @property {(args: any) => any} execute Gives the output, or a promise of it.
 * @property {string} [description]
 * @property {object} [inputSchema] A JSON Schema or a zod schema, which is checked before `execute` runs.
 * @property {object} [outputSchema]
 * @property {{arguments: object, output?: any}[]} [examples]
 * @property {boolean} [isReadOnly]
 * @property {boolean} [isDestructive]
 * @property {boolean} [isConcurrencySafe]
 * @property {boolean} [requiresApproval]
 * @property {"low" | "medium" | "high"} [riskLevel]
 * @property {string[]} [roles]
 * @property {boolean} [deferred]
 * @property {string[]} [searchHints]
 * @property {object} [limits]
 *
 * @typedef {{mimeType: string, bytes: Uint8Array, uri?: string}} Media
 * @typedef {{data: string, messages: string[], media: Media[]}} WitOutput
 */

/** Each option of `buildTool`, and its key in a manifest. */
const MANIFEST_KEYS = {
  name: "name",
  description: "description",
  inputSchema: "input_schema",
  outputSchema: "output_schema",
  examples: "examples",
  isReadOnly: "read_only",
  isDestructive: "destructive",
  isConcurrencySafe: "concurrency_safe",
  requiresApproval: "requires_approval",
  riskLevel: "risk_level",
  roles: "roles",
  deferred: "deferred",
  searchHints: "search_hints",
  limits: "limits",
};

const UNSET_FLAGS = {
  isReadOnly: false,
  isDestructive: false,
  isConcurrencySafe: false,
  requiresApproval: false,
};

/** @type {Map<string, {execute: Tool["execute"], definition: object}>} */
const registry = new Map();

/** Tells the caller that its arguments are at fault, so that it can correct them. */
export class InvalidArguments extends Error {
  name = "InvalidArguments";
}

/** Return this in place of a bare value to add remarks for the model, or media. */
export class Output {
  /**
   * @param {any} data
   * @param {{messages?: string[], media?: Media[]}} [extras]
   */
  constructor(data, { messages = [], media = [] } = {}) {
    this.data = data;
    this.messages = messages;
    this.media = media;
  }
}

/**
 * Registers a tool. Gives it back with its safety flags, which are false unless set.
 *
 * @param {Tool} tool
 * @returns {Readonly<Tool>}
 */
export function buildTool(tool) {
  const { execute, ...options } = tool;
  if (typeof tool.name !== "string") throw new TypeError("a tool needs a name");
  if (typeof execute !== "function") throw new TypeError(`${tool.name} needs an execute function`);
  if (registry.has(tool.name)) throw new TypeError(`two tools are named ${tool.name}`);

  // Unset flags stay out of the definition, so that the host can prove them from the grants.
  const definition = { input_schema: { type: "object" } };
  for (const [option, value] of Object.entries(options)) {
    if (!Object.hasOwn(MANIFEST_KEYS, option)) {
      const known = Object.keys(MANIFEST_KEYS).join(", ");
      throw new TypeError(`${tool.name}: buildTool has no option ${option}; it has ${known}`);
    }
    if (typeof value === "function") {
      throw new TypeError(`${tool.name}: ${option} must be a value, not a function`);
    }
    definition[MANIFEST_KEYS[option]] = value;
  }
  const built = Object.freeze({ ...UNSET_FLAGS, ...tool });
  registry.set(tool.name, { execute: execute.bind(built), definition });
  return built;
}

/** @returns {string} The registered tools, as the JSON of a manifest's `tools`. */
export function describe() {
  return JSON.stringify([...registry.values()].map((tool) => withJsonSchemas(tool.definition)));
}

function withJsonSchemas(definition) {
  const converted = { ...definition };
  for (const side of ["input", "output"]) {
    try {
      converted[`${side}_schema`] = toJsonSchema(definition[`${side}_schema`], side);
    } catch (error) {
      throw new TypeError(`the ${side}Schema of ${definition.name} cannot be used: ${error.message}`, { cause: error });
    }
  }
  return converted;
}

/**
 * Runs a tool on JSON arguments. Throws, or rejects with, the world's `failure`.
 *
 * Only a tool that gives a promise pays for one.
 *
 * @param {string} name
 * @param {string} args
 * @param {(error: Error) => string} [explain] Gives what the caller is told of an exception.
 * @returns {WitOutput | Promise<WitOutput>}
 */
export function run(name, args, explain = (error) => error.message || String(error)) {
  const fail = (error) => {
    throw toFailure(error, explain);
  };
  try {
    const tool = registry.get(name);
    if (!tool) {
      throw new Error(`this component has no tool ${name}; it has ${[...registry.keys()].join(", ")}`);
    }
    const execute = ({ value, issues }) => {
      if (issues !== undefined) throw new InvalidArguments(issues);
      return tool.execute(value);
    };
    const parsed = parseArguments(tool.definition.input_schema, JSON.parse(args));
    const result = parsed instanceof Promise ? parsed.then(execute) : execute(parsed);
    return result instanceof Promise ? result.then(lower).catch(fail) : lower(result);
  } catch (error) {
    return fail(error);
  }
}

/**
 * @param {any} result
 * @returns {WitOutput}
 */
function lower(result) {
  const { data, messages, media } = result instanceof Output ? result : new Output(result);
  // The bindings trap on a value of the wrong type, where this gives a message.
  if (!media.every((each) => typeof each.mimeType === "string" && each.bytes instanceof Uint8Array)) {
    throw new TypeError("media needs a mimeType and its bytes as a Uint8Array");
  }
  return { data: JSON.stringify(data) ?? "null", messages: messages.map(String), media };
}

/**
 * The world's `failure` for anything that was thrown. The stack is printed, for the tool's author.
 *
 * @param {any} error
 * @param {(error: Error) => string} explain
 * @returns {{tag: "invalid-arguments" | "failed", val: string}}
 */
export function toFailure(error, explain) {
  if (error instanceof InvalidArguments) return { tag: "invalid-arguments", val: error.message };
  // Not `instanceof Error`: what the bindings throw is no instance of the bundle's `Error`.
  if (typeof error?.message !== "string") {
    return { tag: "failed", val: typeof error === "string" ? error : String(JSON.stringify(error)) };
  }
  // Some engines start a stack with the message, and others do not.
  if (error.stack) console.error(String(error.stack).startsWith(String(error)) ? error.stack : `${error}\n${error.stack}`);
  return { tag: "failed", val: explain(error) };
}
