// `import`. Whatever is not an ES module is given a small one that requires it, and names its exports.

import path from "node/path.js";
import { pathToFileURL } from "node/url.js";

import { native } from "../native.js";
import { forgetRejections, reportUncaught } from "../tasks.js";
import { SDK_MODULE, builtinName, requireBuiltin } from "./builtins.js";
import { requireFile, setMainFile } from "./commonjs.js";
import { formatOf, locateFrom, locateOrNothing, readCode, readJson } from "./files.js";

/** The hooks of `boot.js`, which know the engine's own modules. */
const engine = { ...native.hooks };
const isEngines = (name) => name.startsWith("engine/") || name.startsWith("node/");

/** The modules that have been loaded, each before those that it imports, for a snapshot to compile ahead. */
export const loadedModules = new Set();

let mainFile;

function resolve(specifier, importer) {
  if (isEngines(importer)) return engine.resolve(specifier, importer);
  // This needs no facade, which each call of a script would have to compile.
  if (specifier === "toolbay") return SDK_MODULE;
  const builtin = builtinName(specifier);
  if (builtin) return `node:${builtin}`;
  // Code from `eval` or `new Function` has no file of its own.
  return locateFrom(specifier, importer.startsWith("/") ? importer : mainFile, true);
}

function load(name) {
  if (isEngines(name)) return engine.load(name);
  loadedModules.add(name);
  if (name.startsWith("node:")) return facade(keysOf(requireBuiltin(name)), () => requireBuiltin(name));
  switch (formatOf(name)) {
    case "module":
      return { source: readCode(name), meta: metaOf(name) };
    case "commonjs":
      return facade(exportedNames(name, new Set()), () => requireFile(name));
    case "json":
      return facade([], () => readJson(name));
    default:
      return facade([], () => requireFile(name));
  }
}

Object.assign(native.hooks, { resolve, load });

function metaOf(file) {
  const resolveFromHere = (specifier) => {
    const name = resolve(specifier, file);
    return name.startsWith("node:") ? name : pathToFileURL(name).href;
  };
  return {
    url: pathToFileURL(file).href,
    filename: file,
    dirname: path.dirname(file),
    main: file === mainFile,
    resolve: resolveFromHere,
  };
}

/** A module that exports what `require` gives as its default, and those of its properties that are in `names`. */
function facade(names, require) {
  const lines = ["const exports = import.meta.require();", "export default exports;"];
  for (const [index, name] of [...new Set(names)].entries()) {
    const literal = JSON.stringify(name);
    if (name === "default" || !name.isWellFormed()) continue;
    lines.push(`const _${index} = import.meta.read(exports, ${literal}); export { _${index} as ${literal} };`);
  }
  return { source: lines.join("\n"), meta: { require, read } };
}

/** A getter that throws, as one for a deprecated or missing part may, only leaves its export undefined. */
function read(exports, name) {
  try {
    return exports[name];
  } catch {
    return undefined;
  }
}

function keysOf(exports) {
  const ofEveryFunction = ["length", "name", "prototype", "arguments", "caller"];
  return Object.getOwnPropertyNames(exports).filter((name) => !ofEveryFunction.includes(name));
}

/** The names that the CommonJS file `file` exports, with those that it passes on from files not yet `seen`. */
function exportedNames(file, seen) {
  seen.add(file);
  const { names, reexports } = native.scan(readCode(file));
  for (const specifier of reexports) {
    if (builtinName(specifier)) {
      names.push(...keysOf(requireBuiltin(specifier)));
      continue;
    }
    const other = locateOrNothing(specifier, path.dirname(file), false);
    if (other && !seen.has(other) && formatOf(other) === "commonjs") names.push(...exportedNames(other, seen));
  }
  return names;
}

export function setMain(file) {
  mainFile = file;
  setMainFile(file);
}

/** Runs `file` in whichever format it has. The promise is of the end of its top level. */
export async function importFile(file) {
  if (formatOf(file) !== "module") return void requireFile(file);
  const [finished] = native.evaluateModule(file);
  try {
    await finished;
  } catch (error) {
    // QuickJS also rejects a promise of its own for the module, which nothing can handle.
    forgetRejections(error);
    throw error;
  }
}

export function runMain(file) {
  setMain(file);
  importFile(file).catch(reportUncaught);
}
