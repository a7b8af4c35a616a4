// The call log, in pages. Its filters are part of the address, so that a view of it can be passed on.

import { get, latest, withQuery } from "./api.js";
import { h, patch } from "./dom.js";
import { clock, duration, json } from "./format.js";
import { badge, block, choice, empty, facts, heading, lacks, toast, toolLink } from "./parts.js";
import { may } from "./store.js";

const PAGE = 100;
const OUTCOMES = { "": "All outcomes", ok: "Succeeded", error: "Failed", APPROVAL_REQUIRED: "Waited for approval" };

/** `query` has the filters, and perhaps the position `at` which to open the log. */
export function logView(_, query) {
  let unfolded = Number(query.get("at")) || null;
  /** The `before` or `after` of the page. The latest page has neither. */
  let cursor = unfolded ? { before: unfolded + 1 } : {};
  let isPaused = false;
  let page = { entries: [], hasOlder: false, hasNewer: false };

  const list = h("div.card.flush");
  const pager = h("div.actions");
  const nameFilter = (label, key) =>
    h("input", { type: "search", placeholder: label, "aria-label": label, value: query.get(key), oninput: refilter });
  const timeFilter = (key) =>
    h("input", { type: "datetime-local", step: 1, value: localTime(query.get(key)), onchange: refilter });
  const [tool, principal] = [nameFilter("Tool", "tool"), nameFilter("Principal", "principal")];
  const [since, until] = [timeFilter("since"), timeFilter("until")];
  const outcome = choice("Outcome", OUTCOMES, query.get("outcome") ?? "", refilter);

  const filters = () => ({
    tool: tool.value.trim(),
    principal: principal.value.trim(),
    outcome: outcome.value,
    since: since.value && new Date(since.value).toJSON(),
    until: until.value && new Date(until.value).toJSON(),
  });
  const isFollowing = () => !isPaused && !page.hasNewer;

  const load = latest(
    () => readPage(filters(), cursor),
    (newPage) => {
      page = newPage;
      if (!page.hasNewer) cursor = {};
      draw();
    },
  );

  function turnTo(newCursor) {
    cursor = newCursor;
    load().catch((error) => toast(error.message));
  }

  function refilter() {
    history.replaceState(null, "", withQuery("#/log", filters()));
    turnTo({});
  }

  function togglePause() {
    isPaused = isFollowing();
    if (isPaused) draw();
    else turnTo({});
  }

  function draw() {
    const { entries, hasOlder, hasNewer } = page;
    const none = Object.values(filters()).some(Boolean)
      ? empty("No entry matches", h("p", "Names must be given in full."))
      : empty("Nothing has happened yet", h("p", "Calls from every front end show here, and so do changes."));
    patch(list, entries.length > 0 ? entryList(entries, { showsTool: true, unfolded }) : none);
    unfolded = null;
    // A disabled button would lose the focus.
    const turn = (label, isPossible, onclick) =>
      h("button", { "aria-disabled": !isPossible && "true", onclick: () => isPossible && onclick() }, label);
    patch(
      pager,
      h("button", { onclick: togglePause }, isFollowing() ? "Pause" : "Follow"),
      h("span.muted", { role: "status" }, isFollowing() ? "New entries appear as they are written." : "Paused."),
      h("span.spacer"),
      turn("Newer", hasNewer, () => turnTo({ after: entries.at(-1)?.position ?? cursor.before - 1 })),
      turn("Older", hasOlder, () => turnTo({ before: entries[0].position })),
    );
  }

  let hasLoaded = false;
  async function update(changed) {
    if (!may("audit")) return patch(list, lacks("audit"));
    if (!hasLoaded || (changed.activity && isFollowing() && Object.keys(cursor).length === 0)) await load();
    hasLoaded = true;
  }

  const lead = "Calls and changes, newest first, from every process that shares this state.";
  const controls = h("div.filters", tool, principal, outcome, h("label", "From", since), h("label", "To", until));
  return { title: "Log", element: h("div.stack", heading("Log", lead), controls, pager, list), update };
}

/** Reads one entry more than a page, to learn whether the log goes on in that direction. */
async function readPage(filters, cursor) {
  const entries = await get("v1/calls", { ...filters, ...cursor, limit: PAGE + 1 });
  const goesOn = entries.length > PAGE;
  if (cursor.after === undefined) {
    return { entries: entries.slice(-PAGE), hasOlder: goesOn, hasNewer: cursor.before !== undefined };
  }
  return goesOn ? { entries: entries.slice(0, PAGE), hasOlder: true, hasNewer: true } : readPage(filters, {});
}

/** A time as a `datetime-local` field takes it. */
function localTime(time) {
  const date = new Date(time ?? NaN);
  const shifted = new Date(date - date.getTimezoneOffset() * 60_000);
  return shifted.toJSON()?.split(".")[0];
}

/** The entries, newest first, each of which unfolds. */
export const entryList = (entries, { showsTool, unfolded }) =>
  h(
    "div.entries",
    entries.toReversed().map((entry) =>
      h(
        "details",
        { "data-key": entry.position, open: entry.position === unfolded },
        h(
          "summary",
          h("time", { datetime: entry.time }, clock(entry.time)),
          showsTool && h("span.name", entry.tool),
          h("span.principal", entry.person ?? entry.principal),
          h("span.outcome", outcomeBadge(entry)),
          h("span.took", entry.durationMs != null && duration(entry.durationMs)),
        ),
        particulars(entry),
      ),
    ),
  );

function outcomeBadge({ action, outcome }) {
  if (action !== "call") return badge(action, "flag");
  return outcome === "ok" ? badge("OK", "good") : badge(outcome, outcome === "APPROVAL_REQUIRED" ? "warn" : "bad");
}

function particulars(entry) {
  const code = (text) => text && h("code", text);
  const payload = (value) => value !== undefined && block(json(value));
  return facts([
    ["Message", entry.message && h("span.message", entry.message)],
    ["Denied", entry.denied && block(entry.denied.join("\n"))],
    ["Logs", entry.logs && block(entry.logs.map(({ level, message }) => `${level.padEnd(5)} ${message}`).join("\n"))],
    ["Trace", entry.trace && block(entry.trace)],
    ["Arguments", payload(entry.arguments)],
    ["Output", payload(entry.output)],
    ["Tool", entry.action === "call" && toolLink(entry.tool)],
    ["Principal", code(entry.principal)],
    ["Time", code(entry.time)],
    ["Call", code(entry.callId)],
    ["Called by", code(entry.parentId)],
    ["Traceparent", code(entry.traceparent)],
    ["Version", code([entry.version, entry.digest?.slice(0, 12)].filter(Boolean).join(" "))],
  ]);
}
