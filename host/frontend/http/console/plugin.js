// One plugin: where it came from, what it may reach, what it was denied, and what is held back of it.

import { atMostEvery, get, path } from "./api.js";
import { configEditor } from "./config.js";
import { h, patch } from "./dom.js";
import { fromNow, plural, revealed, sentence } from "./format.js";
import { badge, card, command, empty, facts, lacks, obstacle, prose, toolLink } from "./parts.js";
import { may } from "./store.js";

const NOT_FOUND = 404;
/** Finding a plugin's denials takes a pass over the log. */
export const DENIALS_GAP_MS = 3000;

const KINDS = {
  plugin: "Toolbay plugin",
  component: "Component",
  command: "WASI command",
  extism: "Extism plugin",
  "hyper-mcp": "hyper-mcp plugin",
  script: "Script",
  "npm-server": "npm MCP server",
  "remote-server": "Remote MCP server",
  "local-server": "Local MCP server",
  native: "Built in",
};

export const kindOf = (summary) => KINDS[summary.kind] ?? "Unknown";

export function signatureOf({ signedBy, source }) {
  if (signedBy) return `Checked, with the key ${signedBy.slice(0, 12)}`;
  return source ? "Not checked" : "None";
}

export const sandboxBadge = ({ sandboxed }) => (sandboxed ? badge("Sandboxed", "good") : badge("Not sandboxed", "warn"));

export function pluginView(name) {
  const [head, main, side, config] = Array.from({ length: 4 }, () => h("div.stack"));
  const columns = h("div.columns", main, h("div.stack", side, config));
  const editor = configEditor(name);

  async function draw() {
    const plugin = await get(path`v1/plugins/${name}`).catch((error) => {
      if (error.status !== NOT_FOUND) throw error;
    });
    columns.hidden = !plugin;
    if (!plugin) return patch(head, h("div.card", empty(`There is no plugin named ${name}`)));
    patch(
      head,
      h(
        "div.heading",
        h("div.title", h("h1.name", name), sandboxBadge(plugin.summary)),
        plugin.description && h("p.description", prose(plugin.description)),
      ),
      plugin.summary.reason && h("div.notice", obstacle(plugin.summary)),
    );
    const tools = plugin.tools.length > 0 ? h("p.links", plugin.tools.map(toolLink)) : h("p.muted", "None yet.");
    patch(main, heldBackCard(plugin), deniedCard(plugin), card("Tools", tools));
    patch(side, card("About", facts(originFacts(plugin))), accessCard(plugin));
    if (!may("configure")) return config.replaceChildren();
    await editor.load(plugin.configSchema);
    if (!editor.element.isConnected) config.append(editor.element);
  }

  const drawSoon = atMostEvery(DENIALS_GAP_MS, draw);
  async function update(changed) {
    if (!may("audit")) patch(head, h("div.card", lacks("audit")));
    else await drawSoon(changed.catalogue || changed.activity);
  }
  return { title: name, element: h("div.stack", head, columns), update };
}

/** The rows that say what a plugin is and where it came from. */
export const originFacts = ({ summary, manifest, digest }) => [
  ["Kind", kindOf(summary)],
  ["Version", summary.version],
  ["Source", summary.source ? h("code", summary.source) : "Not installed by Toolbay"],
  ["Signature", signatureOf(summary)],
  ["Manifest", manifest && h("code", manifest)],
  ["SHA-256", digest && h("code", digest)],
];

export function deniedCard({ denials }) {
  if (denials.length === 0) return null;
  const denial = ({ denied, calls, lastTime, commands }) =>
    h(
      "div.denial",
      denied.map((what) => h("p", prose(sentence(what)))),
      h("p.muted", `${plural(calls, "call")}, last ${fromNow(lastTime)}`),
      commands.map(command),
    );
  const caution = h("p.muted", "The plugin chose what to ask for. Allow only what you expect it to need.");
  return card("Recently denied", caution, denials.map(denial));
}

export function heldBackCard({ heldBack }) {
  if (!heldBack) return null;
  const line = (text) => h({ "+": "ins", "-": "del" }[text[0]] ?? "span", revealed(text));
  const difference = ({ name, kind, hunks }) => [
    h("p", h("span.name", revealed(name)), " ", badge(kind, "flag")),
    hunks.map((hunk) => h("pre.difference", { tabindex: 0 }, hunk.map(line))),
  ];
  return card(
    "Held-back change",
    h("p", "The server has changed its tools. Models are shown the earlier ones until you accept the change."),
    heldBack.tools.map(difference),
    command(heldBack.command),
  );
}

export function accessCard(plugin) {
  if (!plugin.summary.sandboxed) {
    return card("Access", h("p", "It is not sandboxed. It can do whatever the server’s user can."));
  }
  if (plugin.asks.length === 0) {
    return card("Access", h("p.muted", "It asks for nothing: no folder, no network, no variable and no other tool."));
  }
  const list = (items) => h("ul.rights", items.map((item) => h("li", prose(item))));
  return card(
    "Access",
    h("h3", "It asks to"),
    list(plugin.asks),
    h("h3", "It was granted"),
    plugin.grant ? list(granted(plugin)) : h("p.muted", "Nothing yet."),
  );
}

function granted({ grant, folders }) {
  const folder = ([name, { path: given, access }]) => {
    const bound = folders.find((mount) => mount.name === name)?.path ?? given;
    return `the folder \`${name}\`, to ${access}, ${bound ? `at \`${bound}\`` : "with no path yet"}`;
  };
  const origin = (pattern) => (pattern === "*" ? "requests to any public origin" : `requests to \`${pattern}\``);
  return [
    Object.entries(grant.folders ?? {}).map(folder),
    (grant.http ?? []).map(origin),
    (grant.allow_private ?? []).map((exception) => `private addresses, for \`${exception}\``),
    Object.entries(grant.secrets ?? {}).map(([name, secret]) => `the secret \`${name}\`, for \`${secret.origin}\``),
    (grant.env ?? []).map((name) => `the variable \`${name}\``),
    grant.key_value ? `keys and values of its own, up to ${grant.key_value}` : [],
    (grant.dependencies ?? []).map((name) => `the tools of \`${name}\``),
    grant.sha256 ? `all this only for the component \`${grant.sha256.slice(0, 12)}\`` : [],
  ].flat();
}
