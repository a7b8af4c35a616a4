// Finding the program in a package's folder, as `npx` would.
//
// The folder may be the server's own package, or one in which `npm install` put the server as a dependency.

import fs from "node/fs.js";
import path from "node/path.js";

import { locate, readJson } from "./files.js";

/** The path of the file to run. `bin` is the name of a program, if the manifest chooses one. */
export function findEntry(folder, bin) {
  if (!fs.existsSync(`${folder}/package.json`)) fail("its folder has no package.json: run `npm install PACKAGE` there");
  const own = readJson(`${folder}/package.json`);
  const main = path.resolve(folder, own.main ?? "index.js");
  const hasMain = [main, `${main}.js`].some((file) => fs.existsSync(file));

  let programs = programsOf(folder, own);
  if (programs.length === 0 && hasMain && !bin) return locate(main, folder, false);
  if (programs.length === 0) programs = programsOfDependencies(folder, own);
  const { file } = choose(programs, bin);
  if (!fs.existsSync(file)) fail(`its program \`${path.relative(folder, file)}\` is missing: build or install the package again`);
  return locate(file, folder, false);
}

function programsOf(folder, { name = "", bin = {} }) {
  const shortName = path.basename(name);
  const entries = typeof bin === "string" ? [[shortName, bin]] : Object.entries(bin);
  return entries.map(([program, file]) => ({ name: program, file: path.resolve(folder, file), isNamesake: program === shortName }));
}

function programsOfDependencies(folder, { dependencies = {} }) {
  return Object.keys(dependencies).flatMap((name) => {
    const installed = `${folder}/node_modules/${name}`;
    if (!fs.existsSync(`${installed}/package.json`)) fail(`\`${name}\` is not installed in its folder: run \`npm install\` there`);
    return programsOf(installed, readJson(`${installed}/package.json`));
  });
}

function choose(programs, bin) {
  if (programs.length === 0) fail("its package.json names no program: give it a `bin` or a `main`");
  const preferences = bin ? [({ name }) => name === bin] : [() => true, ({ isNamesake }) => isNamesake];
  for (const isPreferred of preferences) {
    const preferred = programs.filter(isPreferred);
    if (new Set(preferred.map(({ file }) => file)).size === 1) return preferred[0];
  }
  return fail(`set \`mcp.bin\` to one of its programs: ${programs.map(({ name }) => `\`${name}\``).join(", ")}`);
}

function fail(reason) {
  console.error(reason);
  process.exit(1);
}
