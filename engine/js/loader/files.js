// Finding and reading a program's files. What is learnt here is kept, so a snapshot need not ask the disk again.

import fs from "node/fs.js";
import path from "node/path.js";
import { fileURLToPath } from "node/url.js";

import { native } from "../native.js";
import { isTypeScript, stripTypes } from "./typescript.js";

/** The file that each specifier led to, by the JSON of the arguments of `locate`. */
export const located = new Map();
/** The format of each file that is known: `module`, `commonjs`, `json`, `addon` or `wasm`. */
const formats = new Map();
/** The code of each file that the host has handed over. Those are not on the disk. */
const defined = new Map();
/** Why the host has handed over nothing for a specifier, by the same keys as `located`. */
const refusals = new Map();

export function defineFile(file, format, code) {
  formats.set(file, format);
  defined.set(file, code);
}

/** Notes what `locate` is to give for these `args`: either the file `target`, or an error with `refusal`. */
export function defineLookup(args, target, refusal) {
  if (target) located.set(JSON.stringify(args), target);
  else refusals.set(JSON.stringify(args), refusal);
}

/** The path of the file that `specifier` names in `folder`. */
export function locate(specifier, folder, isImport) {
  const key = JSON.stringify([specifier, folder, isImport]);
  if (refusals.has(key)) throw notFound(refusals.get(key), isImport);
  if (!located.has(key)) {
    const name = specifier.startsWith("file:") ? fileURLToPath(specifier.replace(/[?#].*/, "")) : specifier;
    const found = native.resolve(name, folder, isImport);
    if (found.format) formats.set(found.path, found.format);
    located.set(key, found.path);
  }
  return located.get(key);
}

/** As `locate`, but it fails in Node's words. `importer` is the file that asks. */
export function locateFrom(specifier, importer, isImport) {
  const args = [specifier, path.dirname(importer), isImport];
  try {
    return locate(...args);
  } catch (error) {
    if (error.code !== "MODULE_NOT_FOUND" || refusals.has(JSON.stringify(args))) throw error;
    const message = `Cannot find module '${specifier}' ${isImport ? "imported" : "required"} from ${importer}`;
    const advice = defined.has(importer) ? ": a script has only the modules that its code names in full" : "";
    throw notFound(message + advice, isImport);
  }
}

export function locateOrNothing(specifier, folder, isImport) {
  try {
    return locate(specifier, folder, isImport);
  } catch {
    return undefined;
  }
}

function notFound(message, isImport) {
  return Object.assign(new Error(message), { code: isImport ? "ERR_MODULE_NOT_FOUND" : "MODULE_NOT_FOUND" });
}

/** The format that the name or the package of `file` gives it, if `locate` has found the file. */
export const statedFormat = (file) => formats.get(file);

/** Where neither a file's name nor its package says which format it has, its syntax does. */
export function formatOf(file) {
  if (file.endsWith(".ts") && !defined.has(file)) return "module";
  if (!formats.has(file)) formats.set(file, native.scan(readCode(file)).isModule ? "module" : "commonjs");
  return formats.get(file);
}

export function readText(file) {
  const text = defined.get(file) ?? fs.readFileSync(file, "utf8");
  return text.startsWith("\ufeff") ? text.slice(1) : text;
}

/** A file's JavaScript. Every line keeps its number. */
export function readCode(file) {
  const code = withoutShebang(readText(file));
  return !defined.has(file) && isTypeScript(file) ? stripTypes(code, file) : code;
}

export const withoutShebang = (text) => (text.startsWith("#!") ? `//${text.slice(2)}` : text);

export function readJson(file) {
  try {
    return JSON.parse(readText(file));
  } catch (error) {
    if (error instanceof SyntaxError) error.message = `${file}: ${error.message}`;
    throw error;
  }
}
