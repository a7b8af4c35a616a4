// Starting a program, and knowing whether a snapshot of its start would stand for a real one.

import fs from "node/fs.js";

import { ask } from "./host.js";
import { findEntry } from "./loader/entry.js";
import { runMain } from "./loader/modules.js";
import { trace } from "./loader/preload.js";
import { native } from "./native.js";
import crypto from "./node/crypto.js";
import { setSurroundings } from "./node/process.js";
import { hasReadWatchedVariable, watchVariables } from "./node/system.js";
import { pauseClock, resumeClock } from "./timers.js";

/** Loading makes few cycles, so looking for them again and again as the heap grows would be wasted. */
const LOADING_HEAP_BYTES = 48 << 20;
const SCRATCH_FOLDER = "/tmp";

let isRehearsal = false;
let hasUsedSurroundings = false;

/**
 * Runs the program of the package in `folder`.
 *
 * `withheld` is given when the host only rehearses the start. It names the variables that a real start would have,
 * and says whether that would have folders.
 */
export function launch({ folder, bin, args, variables, workingFolder, withheld }) {
  native.postponeCollection(LOADING_HEAP_BYTES);
  const entry = findEntry(folder, bin);
  process.argv.splice(0, Infinity, process.execPath, entry, ...args);
  setSurroundings(variables, workingFolder);
  if (withheld) watchSurroundings([folder], withheld);
  runMain(entry);
}

/** Gives a copy of a started program what the rehearsal was not given. */
export function resume({ variables, workingFolder }) {
  resumeClock();
  isRehearsal = false;
  setSurroundings(variables, workingFolder);
}

/** Tells the host what the rehearsal has loaded, and whether it has done only what any start would do. */
export function report() {
  pauseClock();
  const hasLeftFiles = fs.existsSync(SCRATCH_FOLDER) && fs.readdirSync(SCRATCH_FOLDER).length > 0;
  const isRepeatable = !(hasUsedSurroundings || hasLeftFiles || hasReadWatchedVariable() || native.dependsOnFiles());
  ask({ type: "report", isRepeatable }, trace());
}

/** From now on, notes any use of what a rehearsal lacks. Every start has `ownFolders`. */
export function watchSurroundings(ownFolders, { hasFolders, variables }) {
  isRehearsal = true;
  // A program that exits for want of a variable has still shown what it loads.
  process.on("exit", () => isRehearsal && report());
  watchVariables(variables);
  if (hasFolders) {
    native.watchOutside([...ownFolders, SCRATCH_FOLDER]);
    watchCalls(process, "cwd");
  }
  // Libraries draw a pool of random bytes and hand it out later, which each copy would then repeat.
  for (const name of ["getRandomValues", "randomBytes", "randomFill", "randomFillSync", "randomInt", "randomUUID"]) {
    watchCalls(crypto, name);
    watchCalls(Object.getPrototypeOf(globalThis.crypto), name);
  }
}

function watchCalls(object, name) {
  const original = object[name];
  if (typeof original !== "function") return;
  object[name] = function watched(...args) {
    hasUsedSurroundings ||= isRehearsal;
    return Reflect.apply(original, this, args);
  };
}
