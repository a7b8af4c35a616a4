// Every tool, with its status, its figures and its switch.

import { get, latest } from "./api.js";
import { smallChart } from "./chart.js";
import { h, patch } from "./dom.js";
import { count, duration, percent, plural } from "./format.js";
import { choice, empty, figures, heading, prose, statusBadges, toast, toolLink, toolSwitch } from "./parts.js";
import { may, state } from "./store.js";

const PAGE = 200;

/** For each drop-down filter: its label, and each option's label and test. */
const FILTERS = {
  status: [
    "Status",
    {
      "": ["Any status", () => true],
      ready: ["Ready", (tool) => tool.status === "ready"],
      off: ["Off", (tool) => tool.status === "disabled"],
      blocked: ["Not ready", (tool) => !["ready", "disabled"].includes(tool.status)],
    },
  ],
  errors: [
    "Errors",
    {
      "": ["Any error rate", () => true],
      some: ["With errors", (tool) => tool.stats.errorCount > 0],
      many: ["Over 10% errors", (tool) => tool.stats.errorRate > 0.1],
    },
  ],
  latency: [
    "Latency",
    {
      "": ["Any latency", () => true],
      "10ms": ["Median over 10 ms", (tool) => tool.stats.p50Ms > 10],
      "100ms": ["Median over 100 ms", (tool) => tool.stats.p50Ms > 100],
      "1s": ["Median over 1 s", (tool) => tool.stats.p50Ms > 1000],
    },
  ],
};

/** The worst first. */
const STATUS_ORDER = ["broken", "missing-dependency", "needs-grant", "loading", "disabled", "ready"];

/** For each column, the order in which a first click on it sorts. */
const ORDERS = {
  tool: (a, b) => a.name.localeCompare(b.name),
  status: (a, b) => STATUS_ORDER.indexOf(a.status) - STATUS_ORDER.indexOf(b.status),
  calls: (a, b) => b.stats.callCount - a.stats.callCount,
  errors: (a, b) => b.stats.errorRate - a.stats.errorRate || b.stats.errorCount - a.stats.errorCount,
  latency: (a, b) => b.stats.p50Ms - a.stats.p50Ms,
};
const FIGURES = ["calls", "errors", "latency"];

// Kept while another view is open.
const filter = { words: "", tag: "", status: "", errors: "", latency: "" };
let sorting = null;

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
    search().then(() => draw(), (error) => toast(error.message));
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
  const menus = Object.keys(FILTERS).filter(isShown).map((key) => filterMenu(key, draw));
  const filters = h("div.filters", words, tags, menus);
  const list = h("div.card.flush");

  function matching() {
    const byName = new Map(state.tools.map((tool) => [tool.name, tool]));
    const tools = found?.flatMap((name) => byName.get(name) ?? []) ?? state.tools;
    const tests = Object.keys(FILTERS).filter(isShown).map((key) => FILTERS[key][1][filter[key]][1]);
    const hasTag = (tool) => !filter.tag || tool.tags.includes(filter.tag);
    const kept = tools.filter((tool) => hasTag(tool) && tests.every((test) => test(tool)));
    return sorting ? kept.sort((a, b) => sorting.direction * ORDERS[sorting.column](a, b)) : kept;
  }

  function sortBy(column) {
    sorting = { column, direction: sorting?.column === column ? -sorting.direction : 1 };
    draw();
  }

  /** `tools` in the order in which they are on the screen, with any new ones after those. */
  function inShownOrder(tools) {
    const rows = new Map([...list.querySelectorAll("tbody tr")].map((row, index) => [row.dataset.key, index]));
    const place = (tool) => rows.get(tool.name) ?? rows.size;
    return tools.sort((a, b) => place(a) - place(b));
  }

  function showMore() {
    shown += PAGE;
    draw();
  }

  function draw({ keepsOrder } = {}) {
    const known = [...new Set(state.tools.flatMap((tool) => tool.tags))].sort();
    if (!known.includes(filter.tag)) filter.tag = "";
    patch(tags, ["", ...known].map((tag) => h("option", { value: tag }, tag || "All tags")));
    tags.value = filter.tag;

    filters.hidden = summary.hidden = state.tools.length === 0;
    patch(summary, totals());
    const tools = keepsOrder ? inShownOrder(matching()) : matching();
    if (state.tools.length === 0) patch(list, noTools());
    else if (tools.length === 0) patch(list, empty("No tool matches", h("p", "Try other words, or fewer filters.")));
    else {
      const more = h("button", { onclick: showMore }, `Show more of ${count(tools.length)}`);
      patch(list, table(tools.slice(0, shown), sortBy), tools.length > shown && h("div.more", more));
    }
  }

  async function update(changed) {
    if (changed.catalogue) await search();
    // Figures change by themselves, and a row must not slide away from under the pointer.
    if (changed.catalogue || changed.activity) draw({ keepsOrder: sorting && list.matches(":hover") });
  }
  return { title: "Tools", element: h("div.stack", heading("Tools"), summary, filters, list), update };
}

/** Only an auditor is given figures. */
const isShown = (column) => may("audit") || !FIGURES.includes(column);

function filterMenu(key, redraw) {
  const [label, options] = FILTERS[key];
  const labels = Object.fromEntries(Object.entries(options).map(([value, [text]]) => [value, text]));
  return choice(label, labels, filter[key], ({ target }) => {
    filter[key] = target.value;
    redraw();
  });
}

function totals() {
  const sum = (pick) => state.tools.reduce((total, tool) => total + pick(tool), 0);
  const { totalCalls, totalErrors } = state.stats ?? {};
  const ofCalls = state.stats && [
    ["Calls", count(totalCalls)],
    ["Errors", count(totalErrors), totalCalls > 0 && percent(totalErrors / totalCalls)],
  ];
  const plugins = new Set(state.tools.map((tool) => tool.plugin));
  const off = sum((tool) => !tool.enabled);
  return figures([
    ["Tools", count(state.tools.length), `in ${plural(plugins.size, "plugin")}`],
    ["Ready", count(sum((tool) => tool.status === "ready")), off > 0 && `${count(off)} off`],
    ...(ofCalls ?? []),
  ]);
}

const noTools = () =>
  empty(
    "No tools yet",
    h("p", prose("Tools appear here as soon as `toolbay install` or `toolbay new` puts them in this server’s manifests folder.")),
  );

function table(tools, sortBy) {
  function columnHead(column) {
    const isSorted = sorting?.column === column;
    const isDescending = FIGURES.includes(column) === (sorting?.direction === 1);
    const attributes = { scope: "col", "aria-sort": isSorted && (isDescending ? "descending" : "ascending") };
    const title = column[0].toUpperCase() + column.slice(1);
    return h(`th.${column}`, attributes, h("button", { onclick: () => sortBy(column) }, title));
  }
  const head = h("tr", Object.keys(ORDERS).filter(isShown).map(columnHead), h("th.on", { scope: "col" }, "On"));
  return h("table.tools", h("thead", head), h("tbody", tools.map(row)));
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
    may("audit") && [
      h("td.calls", count(callCount)),
      h(errorCount > 0 ? "td.errors.failing" : "td.errors", ifCalled(percent(errorRate))),
      h("td.latency", h("div", smallChart(tool.stats), h("span", { title: "Median" }, ifCalled(duration(p50Ms))))),
    ],
    h("td.on", toolSwitch(tool)),
  );
}
