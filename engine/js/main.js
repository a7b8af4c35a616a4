// The event loop. The host calls `turn` with what has happened, and does the waiting itself.

import "./globals.js";

import { act, takeActions } from "./host.js";
import { define } from "./loader/bundle.js";
import { preload } from "./loader/preload.js";
import { deliver } from "./network.js";
import { receiveInput } from "./node/process.js";
import { launch, report, resume } from "./program.js";
import { call, describe, loadPackages, scan } from "./script/events.js";
import { runTask } from "./tasks.js";
import { runImmediates, runTimers, timeToNext } from "./timers.js";

/** What to do for each type of event. `Event` in the host's `backend/javascript/protocol.rs` has their fields. */
const HANDLERS = {
  preload,
  launch,
  resume,
  report,
  scan,
  define,
  loadPackages,
  describe,
  call,
  input: receiveInput,
  response: deliver,
  chunk: deliver,
  end: deliver,
  failure: deliver,
};

export function turn(events) {
  // A copy of a snapshot must set its clock before it looks at any timer.
  if (events[0]?.type !== "resume") runTimers();
  for (const event of events) runTask(HANDLERS[event.type], undefined, undefined, [event]);
  runImmediates();

  const milliseconds = timeToNext();
  if (milliseconds !== undefined) act({ type: "wake", milliseconds });
  return takeActions();
}
