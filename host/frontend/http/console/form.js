// Fields made from a JSON Schema. The server validates, so they only turn text into values.

import { parseJson } from "./api.js";
import { h } from "./dom.js";
import { json } from "./format.js";
import { prose } from "./parts.js";

const MAX_DEPTH = 8;
const TYPED_AS_TEXT = ["string", "number", "integer"];

/** `schema` without the local references and the "or null" that generators wrap a type in. */
function plain(schema, root) {
  for (let depth = 0; depth < MAX_DEPTH; depth++) {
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

function textControl(name, type, placeholder, isRequired) {
  const isNumber = type === "number" || type === "integer";
  const element = h(isNumber ? "input" : type === "string" ? "textarea" : "textarea.code", {
    placeholder,
    rows: !isNumber && 1,
    spellcheck: "false",
    autocomplete: "off",
  });
  function read() {
    if (type === "string") return element.value === "" && !isRequired ? undefined : element.value;
    const text = element.value.trim();
    if (text === "") return undefined;
    // JSON has no `.5` or `+1`, and people do.
    if (isNumber && !/^-?[1-9]\d*$/.test(text) && Number.isFinite(Number(text))) return Number(text);
    return parseField(name, text);
  }
  const write = (value) => (element.value = value == null ? "" : type === "string" ? value : json(value));
  return { element, read, write };
}

function field(name, schema, isRequired, id) {
  const types = [schema.type ?? []].flat().filter((type) => type !== "null");
  const type = types.length === 1 ? types[0] : null;
  const placeholder = schema.default == null ? "" : `${JSON.stringify(schema.default)} by default`;
  const choices = Array.isArray(schema.enum) ? schema.enum : type === "boolean" && [true, false];
  const control = choices ? choiceControl(choices, placeholder) : textControl(name, type, placeholder, isRequired);

  control.element.id = id;
  control.element.ariaRequired = String(isRequired);
  control.element.setAttribute("aria-describedby", `${id}-kind ${id}-help`);
  const kind = choices || TYPED_AS_TEXT.includes(type) ? type : [type, "JSON"].filter(Boolean).join(", as ");
  const element = h(
    control.element.matches("textarea") ? "div.field.wide" : "div.field",
    h(
      "div.label",
      h("label.name", { for: id }, name),
      h("span", { id: `${id}-kind` }, [kind, isRequired && "required"].filter(Boolean).join(" · ")),
    ),
    control.element,
    h("p", { id: `${id}-help` }, prose(String(schema.description ?? ""))),
  );
  return { ...control, name, element };
}

/** The fields for an object's schema. `read` gives the arguments, and `write` sets them. */
export function schemaFields(root) {
  const schema = plain(root, root);
  const fields = Object.entries(schema.properties ?? {}).map(([name, property], index) =>
    field(name, plain(property, root), schema.required?.includes(name) ?? false, `argument-${index}`),
  );
  return {
    element: h("div.fields", fields.map((field) => field.element)),
    isEmpty: fields.length === 0,
    read: () => Object.fromEntries(fields.map((field) => [field.name, field.read()])),
    write(values) {
      const given = new Map(Object.entries(values));
      fields.forEach((field) => field.write(given.get(field.name)));
    },
  };
}
