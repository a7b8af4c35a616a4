// One tool: what it is, what it may touch, how it fares, and a way to try it.

import { activityCard, firstErrorLink } from "./activity.js";
import { atMostEvery, get, latest, path } from "./api.js";
import { largeChart } from "./chart.js";
import { configEditor } from "./config.js";
import { h, patch } from "./dom.js";
import { clock, count, duration, fromNow, percent } from "./format.js";
import { entryList } from "./log.js";
import { badge, card, empty, facts, figures, logLink, obstacle, pluginLink, prose, statusBadges, toolSwitch } from "./parts.js";
import { DENIALS_GAP_MS, accessCard, deniedCard, heldBackCard, originFacts } from "./plugin.js";
import { runnerCard } from "./run.js";
import { may, state } from "./store.js";

const RECENT_CALLS = 10;

export function toolView(name) {
  const [head, failing, run, history, recent, denied, timing, access, config, about] = Array.from({ length: 10 }, () => h("div.stack"));
  const columns = h(
    "div.columns",
    h("div.stack", run, history, recent),
    h("div.stack", denied, timing, access, config, about),
  );
  const current = () => state.tools.find((tool) => tool.name === name);
  const activity = activityCard(name, (tools) => patch(failing, tools.map(failingNotice)));
  let editor = null;

  const drawRecent = latest(
    () => get("v1/calls", { tool: name, limit: RECENT_CALLS }),
    (entries) => {
      const list = entries.length > 0 ? entryList(entries, { showsTool: false }) : h("p.muted", "No calls yet.");
      patch(recent, card("Recent calls", h("p", logLink("See all in the log", { tool: name })), list));
    },
  );

  async function drawPlugin() {
    const tool = current();
    const plugin = may("audit") ? await get(path`v1/plugins/${tool.plugin}`) : null;
    patch(denied, plugin && [heldBackCard(plugin), deniedCard(plugin)]);
    patch(access, plugin && accessCard(plugin));
    patch(about, aboutCard(tool, plugin));
    if (!may("configure")) return config.replaceChildren();
    editor ??= configEditor(tool.plugin);
    await editor.load(plugin?.configSchema);
    if (!editor.element.isConnected) config.append(editor.element);
  }
  const drawPluginSoon = atMostEvery(DENIALS_GAP_MS, drawPlugin);

  async function update(changed) {
    const tool = current();
    columns.hidden = failing.hidden = !tool;
    if (!tool) {
      const back = h("a", { href: "#/" }, "See all tools");
      const help = h("p", "It was removed, or this principal may not call it. ", back);
      return patch(head, h("div.card", empty(`There is no tool named ${name}`, help)));
    }
    patch(head, header(tool));
    patch(timing, tool.stats.callCount > 0 && card("Latency", largeChart(tool.stats)));
    const runner = runnerCard(tool);
    if (runner.parentNode !== run) run.replaceChildren(runner);
    if (may("audit") && !activity.element.isConnected) history.append(activity.element);
    await Promise.all([
      may("audit") && changed.activity && drawRecent(),
      may("audit") && activity.update(changed),
      drawPluginSoon(changed.catalogue || changed.activity),
    ]);
  }
  return { title: name, element: h("div.stack", head, failing, columns), update };
}

const failingNotice = (entry) =>
  h(
    "div.notice",
    h("p", `It has been failing since ${clock(entry.since)}, ${fromNow(entry.since)}. `, firstErrorLink(entry)),
  );

function header(tool) {
  const { callCount, errorCount, errorRate, p50Ms, p99Ms } = tool.stats;
  const ifCalled = (ms) => (callCount > 0 ? duration(ms) : "–");
  const stale = "Its files are broken, so the last good version is serving. ";
  return [
    h(
      "div.heading",
      h("div.title", h("h1.name", tool.name), statusBadges(tool), toolSwitch(tool)),
      tool.description && h("p.description", prose(tool.description)),
      h("div.badges", flags(tool)),
    ),
    tool.reason && h("div.notice", { "data-key": "obstacle" }, obstacle(tool)),
    tool.stale && h("div.notice", { "data-key": "stale" }, h("p", stale, h("a", { href: "#/problems" }, "See why"))),
    may("audit") &&
      figures([
        ["Calls", count(callCount)],
        ["Errors", count(errorCount), callCount > 0 && percent(errorRate)],
        ["Median", ifCalled(p50Ms)],
        ["99th percentile", ifCalled(p99Ms)],
      ]),
  ];
}

const flags = (tool) =>
  [
    `${tool.riskLevel} risk`,
    tool.readOnly && "read-only",
    tool.destructive && "destructive",
    tool.requiresApproval && "needs approval",
    !tool.concurrencySafe && "one call at a time",
    tool.deferred && "deferred",
  ]
    .filter(Boolean)
    .map((flag) => badge(flag, ["high risk", "destructive"].includes(flag) ? "flag.grave" : "flag"));

function aboutCard(tool, plugin) {
  const { timeout, memory, output, rate } = tool.limits;
  const limits = [timeout, `${memory} of memory`, `${output} of output`, rate];
  return card(
    "About",
    facts([
      ["Title", tool.displayName !== tool.name && tool.displayName],
      ["Plugin", plugin ? pluginLink(tool.plugin) : [tool.plugin, tool.version].filter(Boolean).join(" ")],
      ["Author", tool.author],
      ["Tags", tool.tags.join(", ")],
      ["Callers", tool.roles.length > 0 ? `Roles: ${tool.roles.join(", ")}` : "Any principal"],
      ["Limits", limits.filter(Boolean).join(", ")],
      ...(plugin ? originFacts(plugin) : []),
    ]),
  );
}
