// `require`, and `node:module`.

import path from "node/path.js";
import { fileURLToPath } from "node/url.js";

import { denied } from "../host.js";
import { native } from "../native.js";
import { builtinModules, builtinName, requireBuiltin } from "./builtins.js";
import { evaluateNow } from "./evaluate.js";
import { formatOf, locateFrom, readCode, readJson } from "./files.js";

/** Each file that was compiled ahead, until it runs. */
const precompiled = new Map();
/** The files that have been compiled, for a snapshot to compile ahead. */
export const compiledFiles = new Set();
let mainFile;

/** The first line is shared with the file's own, so that line numbers hold. */
function compile(source, file) {
  return native.evaluateScript(`(function (exports, require, module, __filename, __dirname) {${source}\n})`, file);
}

export function precompile(file) {
  precompiled.set(file, compile(readCode(file), file));
}

/** Packages wrap the static methods and `require`, so every load goes through them. */
export default function Module(id = "", parent = undefined) {
  Object.assign(this, { id, filename: id, path: path.dirname(id), parent, exports: {}, loaded: false });
  Object.assign(this, { children: [], paths: [] });
}

Module._cache = Object.create(null);

Module._extensions = {
  ".js"(module, file) {
    if (formatOf(file) === "module") {
      module.exports = requireModule(file);
      return;
    }
    const compiled = precompiled.get(file) ?? compile(readCode(file), file);
    precompiled.delete(file);
    compiledFiles.add(file);
    run(module, compiled, file);
  },
  ".json"(module, file) {
    module.exports = readJson(file);
  },
  ".node"(_module, file) {
    throw denied("addon", path.basename(file), "ERR_DLOPEN_FAILED");
  },
};

Module._resolveFilename = function (specifier, parent, _isMain, options) {
  if (builtinName(specifier)) return specifier;
  if (specifier.startsWith("node:")) {
    throw Object.assign(new Error(`No such built-in module: ${specifier}`), { code: "ERR_UNKNOWN_BUILTIN_MODULE" });
  }
  const from = options?.paths?.[0] ? path.join(options.paths[0], "index.js") : parent?.filename;
  return locateFrom(specifier, from ?? path.resolve("index.js"), false);
};

Module._load = function (specifier, parent) {
  const file = Module._resolveFilename(specifier, parent);
  return builtinName(file) ? requireBuiltin(file) : requireFile(file, parent);
};

Module.prototype.require = function (specifier) {
  return Module._load(specifier, this);
};

Module.prototype._compile = function (source, file) {
  run(this, compile(source, file), file);
};

export function requireFile(file, parent) {
  if (Module._cache[file]) return Module._cache[file].exports;
  const module = new Module(file, parent);
  if (file === mainFile) process.mainModule = Object.assign(module, { id: ".", parent: null });
  Module._cache[file] = module;
  try {
    const load = Module._extensions[path.extname(file)] ?? Module._extensions[".js"];
    load(module, file);
  } catch (error) {
    delete Module._cache[file];
    throw error;
  }
  module.loaded = true;
  return module.exports;
}

export function setMainFile(file) {
  mainFile = file;
}

function run(module, compiled, file) {
  compiled.call(module.exports, module.exports, requireFor(module), module, file, path.dirname(file));
}

function requireModule(file) {
  const namespace = evaluateNow(file);
  if ("module.exports" in namespace) return namespace["module.exports"];
  // Transpiled code looks for this mark before it takes `default` for the default export.
  return "default" in namespace ? Object.defineProperty({ ...namespace }, "__esModule", { value: true }) : namespace;
}

function requireFor(module) {
  const require = (specifier) => module.require(specifier);
  require.resolve = (specifier, options) => Module._resolveFilename(specifier, module, false, options);
  require.resolve.paths = () => [];
  return Object.assign(require, { cache: Module._cache, extensions: Module._extensions, main: process.mainModule });
}

function createRequire(from) {
  const file = String(from).startsWith("file:") ? fileURLToPath(from) : from;
  return requireFor(new Module(file.endsWith("/") ? `${file}index.js` : file));
}

Object.assign(Module, {
  Module,
  builtinModules,
  createRequire,
  isBuiltin: (specifier) => builtinModules.includes(builtinName(specifier)),
  globalPaths: [],
  _nodeModulePaths: (folder) => [path.join(folder, "node_modules")],
  // Hooks and caches of Node's own loader have nothing to act on.
  enableCompileCache: () => ({ status: 0 }),
  findSourceMap() {},
  register() {},
  syncBuiltinESMExports() {},
});
