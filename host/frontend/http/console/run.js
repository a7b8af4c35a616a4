// Trying a tool.

import { path, send } from "./api.js";
import { h, patch } from "./dom.js";
import { parseField, schemaFields } from "./form.js";
import { isSame, json, revealedJson, sentence } from "./format.js";
import { act, badge, block, card, prose, schemaDetails, singleClick } from "./parts.js";
import { may, refresh } from "./store.js";

// Not SVG, which is a document of its own.
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_EXAMPLES = 3;
/** Laying out megabytes of text would stall the page. */
const MAX_SHOWN = 100_000;

/** Each tool's form, kept so that what was typed is still there after a visit to another view. */
const runners = new Map();

export const forgetDrafts = () => runners.clear();

/** The card in which to try `tool`. If its schema has changed, the new form takes over what was typed. */
export function runnerCard(tool) {
  const source = json([tool.inputSchema, tool.examples]);
  const earlier = runners.get(tool.name);
  if (earlier?.source === source) return earlier.element;
  let draft;
  try {
    draft = earlier?.read();
  } catch {
    // Half-typed JSON cannot be carried over, so the old form stays until it is whole.
    return earlier.element;
  }
  const { element, read, write } = runner(tool);
  if (draft) write(draft);
  runners.set(tool.name, { source, element, read });
  return element;
}

function runner(tool) {
  const fields = schemaFields(tool.inputSchema);
  const raw = h("textarea.code", { "aria-label": "Arguments, as JSON", spellcheck: "false", hidden: true });
  const none = h("p.muted", { hidden: !fields.isEmpty }, "Its schema names no arguments.");
  const toggle = h("button.quiet", { type: "button", onclick: () => attempt(toggleJson) }, "Edit as JSON");
  const cancel = h("button", { type: "button", hidden: true }, "Cancel");
  const result = h("div.result", { role: "status", "aria-label": "Result" });

  const read = () => (raw.hidden ? fields.read() : parseField("arguments", raw.value.trim() || "{}"));

  /** Shows `values`, as JSON if the fields would lose any of them. Says whether the fields can hold them. */
  function write(values) {
    raw.value = json(values);
    fields.write(values);
    const fits = isSame(fields.read(), values);
    if (!fits) showAsJson(true);
    return fits;
  }

  function showAsJson(isJson) {
    fields.element.hidden = isJson;
    raw.hidden = !isJson;
    none.hidden = isJson || !fields.isEmpty;
    patch(toggle, isJson ? "Edit as a form" : "Edit as JSON");
  }

  function toggleJson() {
    const wasJson = !raw.hidden;
    if (!write(read())) throw new Error("the form cannot hold all of these arguments, so they stay as JSON");
    showAsJson(!wasJson);
  }

  /** An offer to approve is for the arguments that were sent, so it ends when the form has others. */
  function withdrawOffer() {
    if (result.querySelector("button")) patch(result, h("p.muted", "The arguments have changed. Run the call again."));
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
      if (!isSame(read(), values)) return withdrawOffer();
      patch(result, h("p.muted", "Approving…"));
      await send("POST", path`v1/approvals/${approval}`, { approve: true });
      await run(values);
    });

  function onsubmit(event) {
    event.preventDefault();
    if (cancel.hidden) attempt(() => run(read()));
  }

  const examples = tool.examples.slice(0, MAX_EXAMPLES).map((example, index, all) => {
    function onclick() {
      write(example.arguments);
      withdrawOffer();
    }
    const attributes = { type: "button", title: example.description, onclick };
    return h("button.quiet", attributes, all.length > 1 ? `Example ${index + 1}` : "Example");
  });
  const actions = h("div.actions", h("button.primary", "Run"), cancel, h("span.spacer"), examples, toggle);
  const form = h("form.stack.tight", { onsubmit, oninput: withdrawOffer }, none, fields.element, raw, actions);
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  const schemas = [schemaDetails("Input schema", tool.inputSchema), schemaDetails("Output schema", tool.outputSchema)];
  return { element: card("Try it", form, result, schemas), read, write };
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
    h("div", badge(code, code === "APPROVAL_REQUIRED" ? "warn" : "bad")),
    h("p.message", approval ? "This call waits for a yes, which you may give." : message),
    approval && block(revealedJson(values)),
    approval && h("div", h("button", { onclick: singleClick(() => approveAndRun(approval, values)) }, "Approve and run")),
  ];
}
