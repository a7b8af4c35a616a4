// Fields made from a JSON Schema. The server validates, so they only turn text into values.

import { parseJson } from "./api.js";
import { h } from "./dom.js";
import { isObject, json } from "./format.js";
import { prose, singleClick } from "./parts.js";

/** How many references are followed in a row. */
const MAX_REFERENCES = 8;
/** Past these, a value is typed as JSON. A schema can refer to itself, and so describe any number of fields. */
const MAX_NESTING = 5;
const MAX_FIELDS = 200;
const TYPED_AS_TEXT = ["string", "number", "integer"];

let fieldsMade = 0;

/** `schema` without the local references and the "or null" that generators wrap a type in. */
function plain(schema, root) {
  for (let depth = 0; depth < MAX_REFERENCES; depth++) {
    const { $ref, anyOf, oneOf, ...rest } = schema;
    const choices = [anyOf ?? oneOf ?? []].flat().filter((choice) => choice?.type !== "null");
    const referred = $ref?.startsWith?.("#/") && $ref.split("/").slice(1).reduce((at, key) => at?.[key], root);
    const inner = referred || (choices.length === 1 && choices[0]);
    if (!inner) break;
    schema = { ...inner, ...rest };
  }
  return schema;
}

/** What `text` holds as JSON, or an error that names the field. */
export function parseField(name, text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`\`${name}\` cannot be read as JSON: ${error.message}`, { cause: error });
  }
}

function choiceControl(choices, placeholder) {
  const label = (choice) => (typeof choice === "string" ? choice : JSON.stringify(choice));
  const element = h(
    "select",
    h("option", { value: "" }, placeholder),
    choices.map((choice) => h("option", { value: JSON.stringify(choice) }, label(choice))),
  );
  return {
    element,
    read: () => (element.value === "" ? undefined : parseJson(element.value)),
    write: (value) => (element.value = JSON.stringify(value) ?? ""),
  };
}

/** Enter in a text field submits the form, as in any one-line field. Shift and Enter adds a line. */
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

function textControl(name, type, placeholder) {
  const isNumber = type === "number" || type === "integer";
  const isString = type === "string";
  const element = h(isNumber ? "input" : isString ? "textarea" : "textarea.code", {
    placeholder,
    rows: !isNumber && 1,
    spellcheck: "false",
    autocomplete: "off",
    onkeydown: isString ? submitOnEnter : null,
  });
  function read() {
    const text = isString ? element.value : element.value.trim();
    if (text === "") return undefined;
    if (isString) return text;
    // JSON has no `.5` or `+1`, and people do.
    if (isNumber && !/^-?[1-9]\d*$/.test(text) && Number.isFinite(Number(text))) return Number(text);
    return parseField(name, text);
  }
  const write = (value) => (element.value = isString && typeof value === "string" ? value : (json(value) ?? ""));
  return { element, read, write };
}

/** A field for each of an object's properties. An optional object with nothing filled in is left out. */
function objectControl(schema, isRequired, nesting) {
  const required = [schema.required ?? []].flat();
  const fields = Object.entries(schema.properties ?? {}).map(([name, property]) => {
    const inner = { ...nesting, depth: nesting.depth + 1, isOptional: !isRequired };
    return field(name, property, required.includes(name), inner);
  });
  function read() {
    const given = fields.map((field) => [field.name, field.read()]).filter(([, value]) => value !== undefined);
    return given.length > 0 || isRequired ? Object.fromEntries(given) : undefined;
  }
  function write(value) {
    const given = new Map(isObject(value) ? Object.entries(value) : []);
    fields.forEach((field) => field.write(given.get(field.name)));
  }
  return { element: h("div.fields", fields.map((field) => field.element)), read, write };
}

/** A list to which items can be added. An optional list with no items is left out. */
function arrayControl(name, schema, isRequired, nesting) {
  let items = [];
  const rows = h("div.items");
  const hasChanged = () => rows.dispatchEvent(new Event("input", { bubbles: true }));

  function add() {
    const inner = { root: nesting.root, depth: nesting.depth + 1, budget: { fields: MAX_FIELDS } };
    const item = field(`${name} item`, schema.items, true, inner);
    function remove() {
      items = items.filter((other) => other !== item);
      row.remove();
      addButton.focus();
      hasChanged();
    }
    const row = h("div.item", item.element, h("button.quiet", { type: "button", onclick: singleClick(remove) }, "Remove"));
    items.push(item);
    rows.append(row);
    return item;
  }
  function addByHand() {
    add().element.querySelector("input, select, textarea, button")?.focus();
    hasChanged();
  }
  function read() {
    const values = items.map((item) => item.read()).filter((value) => value !== undefined);
    return values.length > 0 || isRequired ? values : undefined;
  }
  function write(values) {
    items = [];
    rows.replaceChildren();
    if (Array.isArray(values)) values.slice(0, MAX_FIELDS).forEach((value) => add().write(value));
  }
  const addButton = h("button.small", { type: "button", onclick: addByHand }, `Add to ${name}`);
  return { element: h("div.items", rows, addButton), read, write };
}

/** The control for an object or a list whose parts the schema describes, unless the form has grown too large. */
function groupControl(name, type, schema, isRequired, nesting) {
  if (nesting.depth >= MAX_NESTING) return null;
  if (type === "array" && isObject(schema.items)) return arrayControl(name, schema, isRequired, nesting);
  const fieldCount = type === "object" && isObject(schema.properties) ? Object.keys(schema.properties).length : 0;
  if (fieldCount === 0 || fieldCount > nesting.budget.fields) return null;
  nesting.budget.fields -= fieldCount;
  return objectControl(schema, isRequired, nesting);
}

function typeOf(schema) {
  const types = [schema.type ?? (schema.properties ? "object" : [])].flat().filter((type) => type !== "null");
  return types.length === 1 ? types[0] : null;
}

/** `nesting` has the `root` schema, the `depth`, the `budget` of fields, and whether the object around `isOptional`. */
function field(name, written, isRequired, nesting) {
  const schema = plain(isObject(written) ? written : {}, nesting.root);
  const type = typeOf(schema);
  const id = `argument-${fieldsMade++}`;
  const help = h("p", { id: `${id}-help` }, prose(String(schema.description ?? "")));
  const remark = (kind) => h("span", { id: `${id}-kind` }, [kind, isRequired && "required"].filter(Boolean).join(" · "));

  const group = groupControl(name, type, schema, isRequired && !nesting.isOptional, nesting);
  if (group) {
    const legend = h("legend.label", h("span.name", name), remark(type));
    return { ...group, name, element: h("fieldset.field.wide", legend, help, group.element) };
  }

  const placeholder = schema.default == null ? "" : `${JSON.stringify(schema.default)} by default`;
  const choices = Array.isArray(schema.enum) ? schema.enum : type === "boolean" && [true, false];
  const control = choices ? choiceControl(choices, placeholder) : textControl(name, type, placeholder);
  control.element.id = id;
  control.element.ariaRequired = String(isRequired);
  control.element.setAttribute("aria-describedby", `${id}-kind ${id}-help`);
  const kind = choices || TYPED_AS_TEXT.includes(type) ? type : [type, "JSON"].filter(Boolean).join(", as ");
  const element = h(
    control.element.matches("textarea") ? "div.field.wide" : "div.field",
    h("div.label", h("label.name", { for: id }, name), remark(kind)),
    control.element,
    help,
  );
  return { ...control, name, element };
}

/** The fields for an object's schema. `read` gives the arguments, and `write` sets them as far as they fit. */
export function schemaFields(root) {
  const control = objectControl(plain(root, root), true, { root, depth: 0, budget: { fields: MAX_FIELDS } });
  return { ...control, isEmpty: control.element.childElementCount === 0 };
}
