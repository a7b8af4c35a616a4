// Finding and reading a program's files. What is learnt here is kept, so a snapshot need not ask the disk again.

import fs from "node/fs.js";
import path from "node/path.js";
import { fileURLToPath } from "node/url.js";

import { native } from "../native.js";
import { stripTypes } from "./typescript.js";

/** The file that each specifier led to, or the failure, by the JSON of the arguments of `locate`. */
export const located = new Map();
/** The format of each file that is known: `module`, `commonjs`, `json`, `addon` or `wasm`. */
const formats = new Map();

/** The path of the file that `specifier` names in `folder`. */
export function locate(specifier, folder, isImport) {
  const key = JSON.stringify([specifier, folder, isImport]);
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
  try {
    return locate(specifier, path.dirname(importer), isImport);
  } catch (error) {
    if (error.code !== "MODULE_NOT_FOUND") throw error;
    const message = `Cannot find module '${specifier}' ${isImport ? "imported" : "required"} from ${importer}`;
    throw Object.assign(new Error(message), { code: isImport ? "ERR_MODULE_NOT_FOUND" : error.code });
  }
}

/** Where neither a file's name nor its package says which format it has, its syntax does. */
export function formatOf(file) {
  if (file.endsWith(".ts")) return "module";
  if (!formats.has(file)) formats.set(file, native.scan(readCode(file)).isModule ? "module" : "commonjs");
  return formats.get(file);
}

export function readText(file) {
  const text = fs.readFileSync(file, "utf8");
  return text.startsWith("\ufeff") ? text.slice(1) : text;
}

/** A file's JavaScript. Every line keeps its number. */
export function readCode(file) {
  const text = readText(file);
  const code = text.startsWith("#!") ? `//${text.slice(2)}` : text;
  return /\.[cm]?ts$/.test(file) ? stripTypes(code, file) : code;
}

export function readJson(file) {
  try {
    return JSON.parse(readText(file));
  } catch (error) {
    if (error instanceof SyntaxError) error.message = `${file}: ${error.message}`;
    throw error;
  }
}
