// Pieces that several views use.

import { path, send, withQuery } from "./api.js";
import { h, patch } from "./dom.js";
import { json, sentence } from "./format.js";
import { may, refresh } from "./store.js";

const TOAST_MS = 6000;

const STATUSES = {
  ready: ["Ready", "good"],
  loading: ["Loading", "plain"],
  disabled: ["Off", "plain"],
  "needs-grant": ["Needs grant", "warn"],
  "missing-dependency": ["Missing dependency", "warn"],
  broken: ["Broken", "bad"],
};

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

export const statusBadges = (tool) =>
  h(
    "span.badges",
    badge(...(STATUSES[tool.status] ?? [tool.status])),
    tool.stale && badge("Stale", "warn"),
    !tool.sandboxed && badge("Not sandboxed", "warn"),
  );

export const toolLink = (name) => h("a.name", { href: path`#/tools/${name}` }, name);

export const pluginLink = (name) => h("a.name", { href: path`#/plugins/${name}` }, name);

/** A link to the log, with these filters. */
export const logLink = (text, filters) => h("a", { href: withQuery("#/log", filters) }, text);

/** A drop-down list. `options` has each value and its label. */
export function choice(label, options, value, onchange) {
  const items = Object.entries(options).map(([key, text]) => h("option", { value: key }, text));
  const element = h("select", { "aria-label": label, onchange }, items);
  element.value = value;
  return element;
}

/** Wraps a click's handler so that it ignores the second click of a double click, which may hit what has just appeared. */
export const singleClick = (handler) => (event) => (event.detail > 1 ? event.preventDefault() : handler?.(event));

/** `text`, with what it has between backticks set as code. */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const heading = (title, lead) => h("div.heading", h("h1", title), lead && h("p", lead));

export const card = (title, ...content) => h("section.card", { "aria-label": title }, h("h2", title), content);

export const empty = (title, ...help) => h("div.empty", h("h2", title), help);

export const lacks = (permission) =>
  empty("Not for this principal", h("p", "This view needs the permission ", h("code", `tool:${permission}`), "."));

/** A list of terms and their values. Those without a value are left out. */
export const facts = (rows) =>
  h(
    "dl.facts",
    rows.filter(([, value]) => value).map(([term, value]) => h("div", h("dt", term), h("dd", value))),
  );

/** A row of large figures, each `[term, value, remark]`. */
export const figures = (rows) =>
  h(
    "dl.figures",
    rows.map(([term, value, remark]) =>
      h("div", h("dt", term), h("dd", h("strong", value), remark && h("span", remark))),
    ),
  );

/** Text that may be long, in a box that scrolls by keyboard too. */
export const block = (text) => h("pre", { tabindex: 0 }, text);

export const schemaDetails = (title, schema) => schema && h("details", h("summary", title), block(json(schema)));

let toastTimer;

export function toast(message) {
  const box = document.getElementById("toast");
  patch(box, h("p", prose(sentence(message))));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => patch(box), TOAST_MS);
}

/** Makes a change, says so if it is refused, and shows what came of it. */
export async function act(change) {
  try {
    await change();
  } catch (error) {
    toast(error.message);
  }
  await refresh();
}

export function command(text) {
  async function copy({ currentTarget }) {
    getSelection().selectAllChildren(currentTarget.previousSibling);
    try {
      await navigator.clipboard.writeText(text);
      toast("Copied");
    } catch {
      // A page that is not served over HTTPS has no clipboard.
      toast("The command is selected: copy it from there");
    }
  }
  return h("div.command", h("code", text), h("button.small", { onclick: copy }, "Copy"));
}

/** Why a tool or a plugin cannot be called, and the command that helps. Only an auditor's names the server's folders. */
export const obstacle = (subject) => [
  h("p", prose(sentence(subject.reason))),
  subject.command && (may("audit") ? command(subject.command) : h("p.muted", "The server’s operator can mend this.")),
];

export function toolSwitch(tool) {
  const verb = tool.enabled ? "disable" : "enable";
  return h("button.switch", {
    role: "switch",
    "aria-checked": String(tool.enabled),
    "aria-label": `Switch for ${tool.name}`,
    title: may(verb) ? `Switch ${tool.enabled ? "off" : "on"}` : `This needs the permission tool:${verb}`,
    disabled: !may(verb),
    onclick: singleClick(() => act(() => send("POST", path`v1/tools/${tool.name}/${verb}`))),
  });
}
