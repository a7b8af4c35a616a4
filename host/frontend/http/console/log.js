// The call log.

import { get, latest } from "./api.js";
import { h, patch } from "./dom.js";
import { clock, duration, json } from "./format.js";
import { badge, block, empty, facts, heading, lacks, toast } from "./parts.js";
import { may } from "./store.js";

const LENGTH = 100;

export function logView() {
  const list = h("div.card.flush");
  const draw = latest(
    () =>
      get("v1/calls", {
        tool: tool.value.trim(),
        principal: principal.value.trim(),
        outcome: outcome.value,
        limit: LENGTH,
      }),
    (entries) => {
      const none = [tool, principal, outcome].some((control) => control.value)
        ? empty("No entry matches", h("p", "Names must be given in full."))
        : empty("Nothing has happened yet", h("p", "Calls from every front end show here, and so do changes."));
      patch(list, entries.length > 0 ? entryList(entries, { showsTool: true }) : none);
    },
  );
  const oninput = () => draw().catch((error) => toast(error.message));
  const nameFilter = (label) => h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
  const [tool, principal] = ["Tool", "Principal"].map(nameFilter);
  const outcomes = { "": "All outcomes", ok: "Succeeded", error: "Failed" };
  const options = Object.entries(outcomes).map(([value, label]) => h("option", { value }, label));
  const outcome = h("select", { "aria-label": "Outcome", oninput }, options);

  async function update(changed) {
    if (!may("audit")) patch(list, lacks("audit"));
    else if (changed.activity) await draw();
  }
  const lead = `The last ${LENGTH} calls and changes, from every process that shares this state.`;
  const element = h("div.stack", heading("Log", lead), h("div.filters", tool, principal, outcome), list);
  return { title: "Log", element, update };
}

/** The entries, newest first, each of which unfolds. */
export const entryList = (entries, { showsTool }) =>
  h(
    "div.entries",
    entries.toReversed().map((entry) =>
      h(
        "details",
        { "data-key": entry.position },
        h(
          "summary",
          h("time", { datetime: entry.time }, clock(entry.time)),
          showsTool && h("span.name", entry.tool),
          h("span.principal", entry.principal),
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
    ["Time", code(entry.time)],
    ["Call", code(entry.callId)],
    ["Called by", code(entry.parentId)],
    ["Traceparent", code(entry.traceparent)],
    ["Version", code([entry.version, entry.digest?.slice(0, 12)].filter(Boolean).join(" "))],
  ]);
}
