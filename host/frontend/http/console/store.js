// What the views show, kept fresh by asking each second whether anything has changed.

import { get } from "./api.js";

const INTERVAL_MS = 1000;
/** Once an update has taken this long, what is shown can no longer be called live. */
const PATIENCE_MS = 3000;

export const state = {
  me: null,
  tools: [],
  stats: null,
  approvals: [],
  problems: [],
};

export const may = (permission) => state.me?.permissions.includes(`tool:${permission}`) ?? false;

let seen = {};
let listener;
let queue = Promise.resolve();

async function poll() {
  const revision = await get("v1/revision");
  const changed = {
    catalogue: revision.catalogue !== seen.catalogue,
    activity: revision.activity !== seen.activity,
  };
  if (changed.catalogue) state.me = await get("v1/me");
  const [tools, stats, problems, approvals] = await Promise.all([
    changed.catalogue ? get("v1/tools") : state.tools,
    may("audit") ? (changed.catalogue || changed.activity ? get("v1/stats") : state.stats) : null,
    may("audit") ? (changed.catalogue ? get("v1/problems") : state.problems) : [],
    may("approve") ? get("v1/approvals") : [],
  ]);
  for (const tool of stats ? tools : []) {
    if (Object.hasOwn(stats.tools, tool.name)) tool.stats = stats.tools[tool.name];
  }
  Object.assign(state, { tools, stats, problems, approvals });
  await listener.onUpdate(changed);
  seen = revision;
}

async function watchedPoll() {
  const watchdog = setTimeout(listener.onSilence, PATIENCE_MS);
  try {
    await poll();
  } catch (error) {
    listener.onError(error);
  } finally {
    clearTimeout(watchdog);
  }
}

/** Brings the state up to date, after any update that is under way. */
export function refresh() {
  queue = queue.then(watchedPoll);
  return queue;
}

/** Forgets all that was read, as when the token changes. */
export function forget() {
  seen = {};
  state.me = null;
}

/** Tells `onUpdate` of each poll and what changed in it, while someone is signed in and looking. */
export async function follow(newListener) {
  listener = newListener;
  for (;;) {
    if (listener.isWanted() && !document.hidden) await refresh();
    await new Promise((resume) => setTimeout(resume, INTERVAL_MS));
  }
}
