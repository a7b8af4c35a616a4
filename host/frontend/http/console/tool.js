// One tool: what it is, what it may touch, how it fares, and a way to try it.

import { get, latest, path } from "./api.js";
import { largeChart } from "./chart.js";
import { h, patch } from "./dom.js";
import { count, duration, json, percent } from "./format.js";
import { entryList } from "./log.js";
import { badge, card, empty, facts, figures, obstacle, prose, statusBadges, toolSwitch } from "./parts.js";
import { accessCard, configEditor } from "./plugin.js";
import { runner } from "./run.js";
import { may, state } from "./store.js";

const RECENT_CALLS = 10;

export function toolView(name) {
  const [head, run, recent, timing, access, config, about] = Array.from({ length: 7 }, () => h("div.stack"));
  const columns = h("div.columns", h("div.stack", run, recent), h("div.stack", timing, access, config, about));
  const editor = configEditor();
  const current = () => state.tools.find((tool) => tool.name === name);
  let formSource = null;

  const drawRecent = latest(
    () => get("v1/calls", { tool: name, limit: RECENT_CALLS }),
    (entries) => {
      const list = entries.length > 0 ? entryList(entries, { showsTool: false }) : h("p.muted", "No calls yet.");
      patch(recent, card("Recent calls", list));
    },
  );

  async function drawPlugin(tool) {
    const plugin = may("audit") ? await get(path`v1/plugins/${tool.plugin}`) : null;
    patch(access, plugin && accessCard(plugin));
    patch(about, aboutCard(tool, plugin));
    if (!may("configure")) return config.replaceChildren();
    editor.show(tool.plugin, await get(path`v1/plugins/${tool.plugin}/config`), plugin?.configSchema);
    if (!editor.element.isConnected) config.append(editor.element);
  }

  async function update(changed) {
    if (!changed.catalogue && !changed.activity) return;
    const tool = current();
    columns.hidden = !tool;
    if (!tool) {
      const back = h("a", { href: "#/" }, "See all tools");
      const help = h("p", "It was removed, or this principal may not call it. ", back);
      return patch(head, h("div.card", empty(`There is no tool named ${name}`, help)));
    }
    patch(head, header(tool));
    patch(timing, tool.stats.callCount > 0 && card("Latency", largeChart(tool.stats)));
    // The form is made anew only when it must be, since that loses what was typed.
    const source = json([tool.inputSchema, tool.examples]);
    if (source !== formSource) run.replaceChildren(runner(tool));
    formSource = source;
    await Promise.all([may("audit") && drawRecent(), changed.catalogue && drawPlugin(tool)]);
  }
  return { title: name, element: h("div.stack", head, columns), update };
}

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
      ["Plugin", [tool.plugin, tool.version].filter(Boolean).join(" ")],
      ["Author", tool.author],
      ["Tags", tool.tags.join(", ")],
      ["Callers", tool.roles.length > 0 ? `Roles: ${tool.roles.join(", ")}` : "Any principal"],
      ["Limits", limits.filter(Boolean).join(", ")],
      ["Manifest", plugin?.manifest && h("code", plugin.manifest)],
      ["SHA-256", plugin?.digest && h("code", plugin.digest)],
    ]),
  );
}
