// Every tool, with its status, its figures and its switch.

import { get, latest } from "./api.js";
import { smallChart } from "./chart.js";
import { h, patch } from "./dom.js";
import { count, duration, percent, plural } from "./format.js";
import { command, empty, figures, heading, prose, statusBadges, toast, toolLink, toolSwitch } from "./parts.js";
import { state } from "./store.js";

const PAGE = 200;

// Kept while another view is open.
const filter = { words: "", tag: "" };

export function toolsView() {
  let shown = PAGE;
  /** The names that the search found, best first. */
  let found = null;

  const search = latest(
    async () => (filter.words ? (await get("v1/tools", { q: filter.words })).map((tool) => tool.name) : null),
    (names) => (found = names),
  );
  function refilter() {
    Object.assign(filter, { words: words.value.trim(), tag: tags.value });
    search().then(draw, (error) => toast(error.message));
  }

  const summary = h("div");
  const words = h("input", {
    type: "search",
    value: filter.words,
    placeholder: "Search tools",
    "aria-label": "Search tools",
    "aria-keyshortcuts": "/",
    oninput: refilter,
  });
  const tags = h("select", { "aria-label": "Tag", onchange: refilter });
  const filters = h("div.filters", words, tags);
  const list = h("div.card.flush");

  function matching() {
    const byName = new Map(state.tools.map((tool) => [tool.name, tool]));
    const tools = found?.flatMap((name) => byName.get(name) ?? []) ?? state.tools;
    return tools.filter((tool) => !filter.tag || tool.tags.includes(filter.tag));
  }

  function showMore() {
    shown += PAGE;
    draw();
  }

  function draw() {
    const known = [...new Set(state.tools.flatMap((tool) => tool.tags))].sort();
    if (!known.includes(filter.tag)) filter.tag = "";
    patch(tags, ["", ...known].map((tag) => h("option", { value: tag }, tag || "All tags")));
    tags.value = filter.tag;

    filters.hidden = summary.hidden = state.tools.length === 0;
    patch(summary, totals());
    const tools = matching();
    if (state.tools.length === 0) patch(list, noTools());
    else if (tools.length === 0) patch(list, empty("No tool matches", h("p", "Try other words, or another tag.")));
    else {
      const more = h("button", { onclick: showMore }, `Show more of ${count(tools.length)}`);
      patch(list, table(tools.slice(0, shown)), tools.length > shown && h("div.more", more));
    }
  }

  async function update(changed) {
    if (changed.catalogue) await search();
    if (changed.catalogue || changed.activity) draw();
  }
  return { title: "Tools", element: h("div.stack", heading("Tools"), summary, filters, list), update };
}

function totals() {
  const sum = (pick) => state.tools.reduce((total, tool) => total + pick(tool), 0);
  const calls = state.stats?.totalCalls ?? sum((tool) => tool.stats.callCount);
  const errors = state.stats?.totalErrors ?? sum((tool) => tool.stats.errorCount);
  const plugins = new Set(state.tools.map((tool) => tool.plugin));
  const off = sum((tool) => !tool.enabled);
  return figures([
    ["Tools", count(state.tools.length), `in ${plural(plugins.size, "plugin")}`],
    ["Ready", count(sum((tool) => tool.status === "ready")), off > 0 && `${count(off)} off`],
    ["Calls", count(calls)],
    ["Errors", count(errors), calls > 0 && percent(errors / calls)],
  ]);
}

const noTools = () =>
  empty(
    "No tools yet",
    h("p", "Drop a manifest and its component into the manifests folder, and they appear here. Or start your own:"),
    command("toolbay new hello --lang rust"),
  );

function table(tools) {
  const columns = ["Tool", "Status", "Calls", "Errors", "Latency", "On"];
  const head = columns.map((title) => h(`th.${title.toLowerCase()}`, { scope: "col" }, title));
  return h("table.tools", h("thead", h("tr", head)), h("tbody", tools.map(row)));
}

function row(tool) {
  const { callCount, errorCount, errorRate, p50Ms } = tool.stats;
  const ifCalled = (text) => (callCount > 0 ? text : h("span.muted", "–"));
  return h(
    "tr",
    { "data-key": tool.name, class: callCount === 0 && "idle" },
    h(
      "th.tool",
      { scope: "row" },
      h(
        "div.title",
        toolLink(tool.name),
        tool.tags.slice(0, 3).map((tag) => h("span.tag", tag)),
      ),
      h("p", prose(tool.description)),
    ),
    h("td.status", statusBadges(tool)),
    h("td.calls", count(callCount)),
    h(errorCount > 0 ? "td.errors.failing" : "td.errors", ifCalled(percent(errorRate))),
    h("td.latency", h("div", smallChart(tool.stats), h("span", { title: "Median" }, ifCalled(duration(p50Ms))))),
    h("td.on", toolSwitch(tool)),
  );
}
