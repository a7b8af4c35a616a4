// A script's modules, which the host hands over in place of its folder.

import { native } from "../native.js";
import { builtinName } from "./builtins.js";
import { defineFile, defineLookup, locateOrNothing, statedFormat, withoutShebang } from "./files.js";
import { definePositions, isTypeScript } from "./typescript.js";

/**
 * One file. `Module` in the host's `backend/script/link.rs` has the same fields.
 *
 * @typedef {object} Module
 * @property {string} path
 * @property {string} format
 * @property {string} [code]
 * @property {string} [positions]
 * @property {{specifier: string, isImport: boolean, line: number, path?: string, refusal?: string}[]} imports
 */

const folderOf = (file) => file.slice(0, file.lastIndexOf("/"));

/**
 * Reads `source` without running it. The result has `code` only if that is not the source itself.
 *
 * @returns {Module}
 */
export function scanModule(file, source) {
  if (file.endsWith(".json")) return { path: file, format: "json", imports: [] };
  const stripped = isTypeScript(file) ? native.stripTypes(withoutShebang(source), file) : undefined;
  const { isModule, imported, required } = native.findImports(stripped?.code ?? source);
  const importsOf = (specifiers, isImport) =>
    [...new Set(specifiers)]
      .filter((specifier) => !builtinName(specifier))
      .map((specifier) => ({
        specifier,
        isImport,
        line: lineOf(specifier, source),
        path: locateOrNothing(specifier, folderOf(file), isImport),
      }));
  return {
    path: file,
    // `npm init` calls a folder CommonJS, which must not stop a script there from using `import`.
    format: isModule ? "module" : (statedFormat(file) ?? "commonjs"),
    code: stripped?.code,
    positions: stripped && `[${stripped.positions.join()}]`,
    imports: [...importsOf(imported, true), ...importsOf(required, false)],
  };
}

function lineOf(specifier, source) {
  const quoted = ['"', "'", "`"].map((quote) => quote + specifier + quote).find((text) => source.includes(text));
  return source.slice(0, quoted ? source.indexOf(quoted) : 0).split("\n").length;
}

/** Has the loader find the modules in the event's body, as if they were on the disk. */
export function define({ body }) {
  for (const { path, format, code, positions, imports } of JSON.parse(native.decodeUtf8(body))) {
    defineFile(path, format, code);
    if (positions) definePositions(path, positions);
    for (const { specifier, isImport, path: target, refusal } of imports) {
      defineLookup([specifier, folderOf(path), isImport], target, refusal);
    }
  }
}
