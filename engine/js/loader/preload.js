// Compiling a program ahead of its start. A rehearsal shows which files a start loads. Those are then compiled in an
// instance where none of the program has run, so a snapshot of that instance is right for every start.

import { native } from "../native.js";
import { compiledFiles, precompile } from "./commonjs.js";
import { locate, located } from "./files.js";
import { loadedModules, setMain } from "./modules.js";

/** What this instance has loaded, as the body for a `preload` event. */
export function trace() {
  native.forgetFiles();
  const main = process.argv[1];
  return JSON.stringify({ main, lookups: [...located.keys()], scripts: [...compiledFiles], modules: [...loadedModules] });
}

export function preload({ body }) {
  const { main, lookups, scripts, modules } = JSON.parse(native.decodeUtf8(body));
  setMain(main);
  attemptEach(lookups, (lookup) => locate(...JSON.parse(lookup)));
  attemptEach(scripts, precompile);
  attemptEach(modules, (name) => loadedModules.has(name) || native.compileModule(name));
  native.forgetFiles();
}

/** Whatever fails here fails again at the start, where the program can catch it. */
function attemptEach(items, work) {
  for (const item of items) {
    try {
      work(item);
    } catch {
      continue;
    }
  }
}
