// Every plugin, with its kind, its source and what needs a look.

import { atMostEvery, get } from "./api.js";
import { h, patch } from "./dom.js";
import { count, plural } from "./format.js";
import { badge, empty, heading, lacks, pluginLink } from "./parts.js";
import { DENIALS_GAP_MS, kindOf, sandboxBadge, signatureOf } from "./plugin.js";
import { may } from "./store.js";

const MAX_SHOWN = 200;

export function pluginsView() {
  let plugins = [];
  const label = "Filter by name, kind or source";
  const words = h("input", { type: "search", placeholder: label, "aria-label": label, oninput: draw });
  const list = h("div.card.flush");

  function draw() {
    const wanted = words.value.trim().toLowerCase();
    const matches = (plugin) => [plugin.name, kindOf(plugin), plugin.source].join(" ").toLowerCase().includes(wanted);
    const found = plugins.filter(matches).sort((a, b) => needsLook(b) - needsLook(a));
    if (found.length === 0) return patch(list, empty(wanted ? "No plugin matches" : "No plugins yet"));
    const rest = found.length - MAX_SHOWN;
    patch(list, table(found.slice(0, MAX_SHOWN)), rest > 0 && h("p.more", `${count(rest)} more: filter to see them.`));
  }

  const load = atMostEvery(DENIALS_GAP_MS, async () => {
    plugins = await get("v1/plugins");
    draw();
  });
  async function update(changed) {
    if (!may("audit")) patch(list, lacks("audit"));
    else await load(changed.catalogue || changed.activity);
  }
  const lead = "Those that need a look come first.";
  return { title: "Plugins", element: h("div.stack", heading("Plugins", lead), h("div.filters", words), list), update };
}

const needsLook = (plugin) => plugin.hasHeldBackChange || plugin.deniedCalls > 0 || plugin.reason != null;

function table(plugins) {
  const head = ["Plugin", "Kind", "Source", "Signature", "State"].map((title) => h("th", { scope: "col" }, title));
  return h("table.listing.plugins", h("thead", h("tr", head)), h("tbody", plugins.map(row)));
}

const row = (plugin) =>
  h(
    "tr",
    { "data-key": plugin.name },
    h("th", { scope: "row" }, pluginLink(plugin.name), " ", h("span.muted", plugin.version)),
    h("td", kindOf(plugin)),
    h("td", { "data-label": "source" }, plugin.source ? h("code", plugin.source) : h("span.muted", "Local files")),
    h(plugin.signedBy ? "td" : "td.muted", { "data-label": "signature" }, signatureOf(plugin)),
    h(
      "td",
      h(
        "span.badges",
        sandboxBadge(plugin),
        plugin.reason && badge("Not ready", "warn"),
        plugin.hasHeldBackChange && badge("Change held back", "warn"),
        plugin.deniedCalls > 0 && badge(`${plural(plugin.deniedCalls, "call")} denied`, "bad"),
      ),
    ),
  );
