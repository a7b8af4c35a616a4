// Trying a tool.

import { path, send } from "./api.js";
import { h, patch } from "./dom.js";
import { parseField, schemaFields } from "./form.js";
import { json, revealedJson, sentence } from "./format.js";
import { act, badge, block, card, prose } from "./parts.js";
import { may, refresh } from "./store.js";

// Not SVG, which is a document of its own.
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_EXAMPLES = 3;
/** Laying out megabytes of text would stall the page. */
const MAX_SHOWN = 100_000;

export function runner(tool) {
  const fields = schemaFields(tool.inputSchema);
  const raw = h("textarea.code", { "aria-label": "Arguments, as JSON", spellcheck: "false", hidden: true });
  const none = h("p.muted", { hidden: !fields.isEmpty }, "Its schema names no arguments.");
  const toggle = h("button.quiet", { type: "button", onclick: () => attempt(toggleJson) }, "Edit as JSON");
  const cancel = h("button", { type: "button", hidden: true }, "Cancel");
  const result = h("div.result", { role: "status", "aria-label": "Result" });

  const read = () => (raw.hidden ? fields.read() : parseField("arguments", raw.value.trim() || "{}"));
  function write(values) {
    fields.write(values);
    raw.value = json(values);
  }

  function toggleJson() {
    write(read() ?? {});
    fields.element.hidden = raw.hidden;
    raw.hidden = !raw.hidden;
    none.hidden = !raw.hidden || !fields.isEmpty;
    patch(toggle, raw.hidden ? "Edit as JSON" : "Edit as a form");
  }

  async function attempt(work) {
    try {
      await work();
    } catch (error) {
      patch(result, h("p.complaint", prose(sentence(error.message))));
    }
  }

  async function run(values) {
    const id = `console-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`;
    cancel.onclick = () => act(() => send("DELETE", path`v1/calls/${id}`));
    cancel.hidden = false;
    patch(result, h("p.muted", "Running…"));
    try {
      const answer = await send("POST", "v1/calls", { id, name: tool.name, arguments: values });
      patch(result, answer.ok ? success(answer) : failure(answer.error, values, approveAndRun));
    } finally {
      cancel.hidden = true;
      refresh();
    }
  }

  const approveAndRun = (approval, values) =>
    attempt(async () => {
      await send("POST", path`v1/approvals/${approval}`, { approve: true });
      await run(values);
    });

  function onsubmit(event) {
    event.preventDefault();
    if (cancel.hidden) attempt(() => run(read()));
  }

  const examples = tool.examples.slice(0, MAX_EXAMPLES).map((example, index, all) => {
    const attributes = { type: "button", title: example.description, onclick: () => write(example.arguments) };
    return h("button.quiet", attributes, all.length > 1 ? `Example ${index + 1}` : "Example");
  });
  const actions = h("div.actions", h("button.primary", "Run"), cancel, h("span.spacer"), examples, toggle);
  const form = h("form.stack.tight", { onsubmit }, none, fields.element, raw, actions);
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  return card("Try it", form, result);
}

function success({ output, messages = [], content = [] }) {
  const text = typeof output === "string" ? output : json(output);
  const media = ({ mimeType, data, uri }) =>
    PICTURES.includes(mimeType)
      ? h("img", { src: `data:${mimeType};base64,${data}`, alt: uri ?? "A picture from the tool" })
      : h("p.muted", `Also content of the type ${mimeType}`, uri && `, from ${uri}`);
  return [
    h("div", badge("OK", "good")),
    block(text.slice(0, MAX_SHOWN)),
    text.length > MAX_SHOWN && h("p.muted", prose("The output is cut here. `toolbay call` prints all of it.")),
    messages.map((message) => h("p.message", message)),
    content.map(media),
  ];
}

function failure({ code, message, details }, values, approveAndRun) {
  const approval = code === "APPROVAL_REQUIRED" && may("approve") && details?.approvalId;
  return [
    h("div", badge(code, approval ? "warn" : "bad")),
    h("p.message", approval ? "This call waits for a yes, which you may give." : message),
    approval && block(revealedJson(values)),
    approval && h("div", h("button", { onclick: () => approveAndRun(approval, values) }, "Approve and run")),
  ];
}
