// What the host can ask about a script. Each of these ends in one answer, or one failure.

import { ask, textOf } from "../host.js";
import { scanModule } from "../loader/bundle.js";
import { importFile, setMain } from "../loader/modules.js";
import { native } from "../native.js";
import { printStdout } from "../node/process.js";
import { watchSurroundings } from "../program.js";
import { connect } from "../sdk/host.js";
import { describe as describeTools, run, toFailure } from "../sdk/tools.js";
import { catchUncaught } from "../tasks.js";
import { explain } from "./errors.js";
import { host } from "./host.js";

/** Most calls end before the heap is this large, and then never pay for a look through the whole snapshot. */
const UNCOLLECTED_BYTES = 16 << 20;

/** The promise of the end of the script's top level, once that has begun. */
let started;

/** Answers with the JSON that `work` gives. */
async function answerWith(work) {
  try {
    ask({ type: "answer" }, await work());
  } catch (error) {
    fail(toFailure(error, explain));
  }
}

function fail({ tag, val }) {
  ask({ type: "fail", blamesArguments: tag === "invalid-arguments" }, val);
}

function prepare() {
  native.postponeCollection(native.heapBytes() + UNCOLLECTED_BYTES);
  printStdout();
  catchUncaught((error) => fail(toFailure(error, explain)));
}

function start(entry) {
  prepare();
  setMain(entry);
  return importFile(entry);
}

export function scan(event) {
  answerWith(() => JSON.stringify(scanModule(event.path, textOf(event))));
}

/** Runs the top levels of the modules that the body lists, as a rehearsal for a snapshot. */
export function loadPackages(event) {
  prepare();
  watchSurroundings([], event.withheld);
  answerWith(async () => {
    for (const file of JSON.parse(textOf(event))) await importFile(file);
    return "null";
  });
}

export function describe({ entry }) {
  answerWith(async () => {
    await start(entry);
    const description = describeTools();
    if (description === "[]") throw new Error('the script declares no tool: call `buildTool` from "toolbay" in it');
    return description;
  });
}

export async function call(event) {
  try {
    await (started ??= start(event.entry));
  } catch (error) {
    return fail(toFailure(error, explain));
  }
  connect(host);
  try {
    sendOutput(await run(event.tool, textOf(event), explain));
  } catch (failure) {
    fail(failure);
  }
}

function sendOutput({ data, messages, media }) {
  for (const message of messages) ask({ type: "remark" }, message);
  for (const { mimeType, uri, bytes } of media) {
    ask({ type: "media", mimeType: mimeType.toWellFormed(), uri: uri?.toString().toWellFormed() }, bytes);
  }
  ask({ type: "answer" }, data);
}
