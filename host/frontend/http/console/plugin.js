// What belongs to a tool's plugin: its grant and its config.

import { parseJson, path, send } from "./api.js";
import { h, patch } from "./dom.js";
import { json, sentence } from "./format.js";
import { block, card, prose, toast } from "./parts.js";

export function accessCard(plugin) {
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
    (grant.dependencies ?? []).map((name) => `the tools of \`${name}\``),
    grant.sha256 ? `all this only for the component \`${grant.sha256.slice(0, 12)}\`` : [],
  ].flat();
}

export function configEditor() {
  let plugin = null;
  let saved = "";
  const text = h("textarea.code", { "aria-label": "Config, as JSON", spellcheck: "false" });
  const complaint = h("p.complaint", { role: "alert" });
  const schemaBox = h("div");

  async function onsubmit(event) {
    event.preventDefault();
    try {
      text.value = saved = json(await send("PUT", path`v1/plugins/${plugin}/config`, parseJson(text.value)));
      patch(complaint);
      toast(`The config of \`${plugin}\` is saved`);
    } catch (error) {
      patch(complaint, prose(sentence(error.message)));
    }
  }

  const form = h("form.stack.tight", { onsubmit }, text, complaint, h("div", h("button", "Save")));
  return {
    element: card("Config", form, schemaBox),
    show(name, config, schema) {
      // An edit in progress is left alone.
      if (text.value === saved) text.value = json(config);
      [plugin, saved] = [name, json(config)];
      patch(schemaBox, schema && h("details", h("summary", "Its schema"), block(json(schema))));
    },
  };
}
