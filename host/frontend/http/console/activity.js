// What is failing, and since when.

import { atMostEvery, get, latest } from "./api.js";
import { h, patch } from "./dom.js";
import { clock, count, fromNow, percent } from "./format.js";
import { card, choice, heading, lacks, logLink, toast, toolLink } from "./parts.js";
import { may } from "./store.js";
import { timeline } from "./timeline.js";

/** Each reading takes a pass over the log. */
const GAP_MS = 5000;
const MAX_FAILING = 100;

const PERIODS = {
  hour: { label: "Last hour", stepSeconds: 60, steps: 60 },
  hours: { label: "Last 6 hours", stepSeconds: 300, steps: 72 },
  day: { label: "Last 24 hours", stepSeconds: 900, steps: 96 },
  week: { label: "Last 7 days", stepSeconds: 7200, steps: 84 },
};

// Kept while another view is open.
let period = "day";

/** The card with the timeline of one tool, or of all. `onFailing` is given the tools that are failing. */
export function activityCard(tool, onFailing) {
  const chart = timeline(tool);
  let readAt = 0;
  const load = latest(
    () => get("v1/activity", { tool, stepSeconds: PERIODS[period].stepSeconds, steps: PERIODS[period].steps }),
    (activity) => {
      readAt = Date.now();
      chart.show(activity);
      onFailing(activity.failing);
    },
  );
  const loadSoon = atMostEvery(GAP_MS, load);

  function onchange({ target }) {
    period = target.value;
    load().catch((error) => toast(error.message));
  }
  const labels = Object.fromEntries(Object.entries(PERIODS).map(([key, { label }]) => [key, label]));
  const title = h("div.actions", h("h2", "Over time"), h("span.spacer"), choice("Period", labels, period, onchange));
  return {
    element: h("section.card", { "aria-label": "Over time" }, title, chart.element),
    // Time moves on even when nothing happens.
    update: (changed) => loadSoon(changed.activity || Date.now() - readAt > PERIODS[period].stepSeconds * 1000),
  };
}

/** Opens the log at the call with which a tool began to fail. */
export const firstErrorLink = ({ tool, position }) => logLink("First error", { tool, at: position });

export function activityView() {
  const failingBox = h("div");
  const activity = activityCard(undefined, (failing) => patch(failingBox, failingCard(failing)));
  async function update(changed) {
    activity.element.hidden = !may("audit");
    if (may("audit")) await activity.update(changed);
    else patch(failingBox, h("div.card", lacks("audit")));
  }
  const lead = "From the log, over every process that shares this state. A call that waits for approval is no error.";
  const element = h("div.stack", heading("Activity", lead), activity.element, failingBox);
  return { title: "Activity", element, update };
}

function failingCard(failing) {
  if (failing.length === 0) return card("Failing tools", h("p.muted", "No tool keeps failing in this period."));
  const head = ["Tool", "Failing since", "Errors since then", "Log"].map((title) => h("th", { scope: "col" }, title));
  const row = (entry) =>
    h(
      "tr",
      { "data-key": entry.tool },
      h("th", { scope: "row" }, toolLink(entry.tool)),
      h("td", { "data-label": "since" }, clock(entry.since), " ", h("span.muted", fromNow(entry.since))),
      h("td", { "data-label": "errors" }, `${count(entry.errors)} of ${count(entry.calls)} (${percent(entry.errors / entry.calls)})`),
      h("td", firstErrorLink(entry)),
    );
  const rest = failing.length - MAX_FAILING;
  return card(
    "Failing tools",
    h("table.listing", h("thead", h("tr", head)), h("tbody", failing.slice(0, MAX_FAILING).map(row))),
    rest > 0 && h("p.muted", `${count(rest)} more began earlier.`),
  );
}
