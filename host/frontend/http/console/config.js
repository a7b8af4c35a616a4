// Editing a plugin's config. Only the keys that were edited are saved, and only if nobody else has changed them.

import { get, path, send } from "./api.js";
import { h, patch } from "./dom.js";
import { parseField } from "./form.js";
import { isObject, isSame, json, sentence } from "./format.js";
import { card, prose, schemaDetails, singleClick, toast } from "./parts.js";

const CONFLICT = 409;

const valueOf = (config, key) => (Object.hasOwn(config, key) ? config[key] : null);

/** An object with `keys`, each with its value in `config`, or null. */
const pick = (config, keys) => Object.fromEntries(keys.map((key) => [key, valueOf(config, key)]));

function differingKeys(a, b) {
  const keys = new Set([...Object.keys(a), ...Object.keys(b)]);
  return [...keys].filter((key) => !isSame(valueOf(a, key), valueOf(b, key)));
}

export function configEditor(plugin) {
  const address = path`v1/plugins/${plugin}/config`;
  /** The config from which the text was made. */
  let base = null;
  const text = h("textarea.code", { "aria-label": "Config, as JSON", spellcheck: "false", rows: 5 });
  const complaint = h("p.complaint", { role: "alert" });
  const schemaBox = h("div");

  function startFrom(config, edits = {}) {
    base = config;
    const isKept = ([key]) => edits[key] !== null;
    text.value = json(Object.fromEntries(Object.entries({ ...config, ...edits }).filter(isKept)));
  }

  async function save() {
    const edited = parseField("config", text.value);
    if (!isObject(edited)) throw new Error("a config is a JSON object");
    const keys = differingKeys(base, edited);
    if (keys.length === 0) return toast("Nothing has been changed");
    const values = pick(edited, keys);
    try {
      startFrom(await send("PATCH", address, { values, expected: pick(base, keys) }));
      toast(`The config of \`${plugin}\` is saved`);
    } catch (error) {
      if (error.status !== CONFLICT) throw error;
      const current = await get(address);
      const theirs = JSON.stringify(pick(current, differingKeys(pick(base, keys), pick(current, keys))));
      startFrom(current, values);
      throw new Error(`nothing was saved, since someone else has set \`${theirs}\`. Save again to replace that`, {
        cause: error,
      });
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    patch(complaint);
    save().catch((error) => patch(complaint, prose(sentence(error.message))));
  }

  const help = h("span.muted", "Remove a key to get its default back.");
  const actions = h("div.actions", h("button", { onclick: singleClick() }, "Save"), help);
  return {
    element: card("Config", h("form.stack.tight", { onsubmit }, text, complaint, actions), schemaBox),
    async load(schema) {
      const config = await get(address);
      // An edit in progress is left alone.
      if (base === null || text.value === json(base)) startFrom(config);
      patch(schemaBox, schemaDetails("Its schema", schema));
    },
  };
}
