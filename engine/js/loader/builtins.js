// Node's built-in modules, by the names that programs use.

import { native } from "../native.js";
import { supplement } from "../node/supplements.js";
import { evaluateNow } from "./evaluate.js";

/** Those that are in the vendored file of the same name. */
const VENDORED = `assert buffer cluster console constants dgram diagnostics_channel dns dns/promises domain events fs
  fs/promises inspector net path perf_hooks punycode querystring repl stream stream/consumers stream/promises
  string_decoder timers trace_events tty url util v8 worker_threads zlib`;
/** Those that are in `../node`. */
const OWN = "async_hooks child_process crypto http http2 https os process readline timers/promises tls vm";
/** Those that so many programs load that the engine's first snapshot has them ready. */
const COMMON = `assert async_hooks child_process crypto diagnostics_channel fs fs/promises http https module net os path
  querystring readline stream/promises string_decoder timers tls toolbay tty url util zlib`;

/** What scripts import as "toolbay". */
export const SDK_MODULE = "engine/sdk/index.js";

const words = (text) => text.split(/\s+/);

/** For each name, a function that gives the module's exports. */
const makers = new Map([
  ...words(VENDORED).map((name) => [name, () => exportsOf(`node/${name.replace("/", "_")}.js`)]),
  ...words(OWN).map((name) => [name, () => exportsOf(`engine/node/${name.replace("/", "_")}.js`)]),
  ["assert/strict", () => requireBuiltin("assert").strict],
  ["inspector/promises", () => requireBuiltin("inspector")],
  ["module", () => exportsOf("engine/loader/commonjs.js")],
  ["path/posix", () => requireBuiltin("path").posix],
  ["path/win32", () => requireBuiltin("path").win32],
  ["readline/promises", () => requireBuiltin("readline").promises],
  ["stream/web", () => ({ ...exportsOf("node/webstreams.js"), CompressionStream, DecompressionStream })],
  ["sys", () => requireBuiltin("util")],
  ["util/types", () => requireBuiltin("util").types],
]);

export const builtinModules = [...makers.keys()].sort();

// These are packages, which the engine's own modules stand in for.
makers.set("toolbay", () => exportsOf(SDK_MODULE));
makers.set("undici", () => exportsOf("engine/node/undici.js"));

const loaded = new Map();

/** The name of the built-in module that `specifier` names, if it names one. */
export function builtinName(specifier) {
  const name = specifier.startsWith("node:") ? specifier.slice("node:".length) : specifier;
  return makers.has(name) ? name : undefined;
}

export function requireBuiltin(specifier) {
  const name = builtinName(specifier);
  if (!loaded.has(name)) loaded.set(name, supplement(name, makers.get(name)()));
  return loaded.get(name);
}

export function loadCommonBuiltins() {
  native.hooks.requireBuiltin = requireBuiltin;
  process.getBuiltinModule = (specifier) => builtinName(specifier) && requireBuiltin(specifier);
  words(COMMON).forEach(requireBuiltin);
}

/** A module's default export, with any named export that this lacks. */
function exportsOf(file) {
  const { default: exports = {}, ...named } = evaluateNow(file);
  for (const [name, value] of Object.entries(named)) {
    if (!(name in exports)) exports[name] = value;
  }
  return exports;
}
