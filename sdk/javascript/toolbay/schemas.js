/** Schemas from zod, and from other libraries that follow the Standard Schema and Standard JSON Schema interfaces. */

const isStandard = (schema) => schema?.["~standard"] !== undefined;
const isFromLibrary = (schema) => isStandard(schema) || typeof schema?.safeParse === "function";

/**
 * The JSON Schema for `schema`, which may be one already.
 *
 * @param {any} schema
 * @param {"input" | "output"} side Which side of its defaults and transforms to describe.
 * @returns {object}
 */
export function toJsonSchema(schema, side) {
  if (!isFromLibrary(schema)) {
    refuseNested(schema);
    return schema;
  }
  const convert = schema["~standard"]?.jsonSchema?.[side];
  if (!convert) {
    throw new TypeError("it cannot give a JSON Schema: use zod 4.2 or later, or write one");
  }
  return convert({ target: "draft-2020-12", libraryOptions: { override: dropWhatZodReadsOtherwise } });
}

/**
 * The host checks a string as it was sent, and knows no flags of a pattern. It would refuse what zod takes after
 * trimming or without regard to case, so those checks are left to zod.
 */
function dropWhatZodReadsOtherwise({ zodSchema, jsonSchema }) {
  const checks = (zodSchema._zod.def.checks ?? []).map((check) => check._zod.def);
  const readsOtherwise = ({ check, pattern }) => check === "overwrite" || /[ims]/.test(pattern?.flags ?? "");
  if (jsonSchema.type !== "string" || !checks.some(readsOtherwise)) return;
  for (const keyword of ["pattern", "allOf", "format", "maxLength"]) delete jsonSchema[keyword];
}

/** The host would take a library's object for keywords that it does not know, and so check nothing. */
function refuseNested(value) {
  if (isFromLibrary(value)) throw new TypeError("it has a zod schema inside a plain object: wrap it all in `z.object`");
  if (typeof value === "object" && value !== null) Object.values(value).forEach(refuseNested);
}

/**
 * Applies what a JSON Schema cannot express, such as refinements and transforms.
 *
 * @returns {{value?: any, issues?: string} | Promise<{value?: any, issues?: string}>}
 */
export function parseArguments(schema, args) {
  if (!isStandard(schema)) return { value: args };
  const result = schema["~standard"].validate(args);
  return result instanceof Promise ? result.then(summarise) : summarise(result);
}

function summarise({ value, issues }) {
  return { value, issues: issues?.map(describeIssue).join("; ") };
}

function describeIssue({ path = [], message }) {
  const keys = path.map((step) => String(step?.key ?? step));
  return keys.length > 0 ? `\`${keys.join(".")}\`: ${message}` : message;
}
