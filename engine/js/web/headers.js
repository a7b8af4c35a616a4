// `Headers`, from the Fetch standard.

const NAME = /^[!#$%&'*+\-.^_`|~0-9A-Za-z]+$/;
const BAD_VALUE = /[\0\r\n\u0100-\uffff]/;

function checkedName(name) {
  const text = String(name);
  if (!NAME.test(text)) throw new TypeError(`"${text}" is an invalid header name.`);
  return text.toLowerCase();
}

function checkedValue(value) {
  const text = String(value).trim();
  if (BAD_VALUE.test(text)) throw new TypeError(`"${text}" is an invalid header value.`);
  return text;
}

export class Headers {
  /** All the values of each name, which is in lower case. */
  #values = new Map();

  constructor(init) {
    if (init === undefined) return;
    if (typeof init !== "object" || init === null) throw new TypeError("Headers must be an object or a list of pairs.");
    for (const [name, value] of Symbol.iterator in init ? init : Object.entries(init)) this.append(name, value);
  }

  append(name, value) {
    const key = checkedName(name);
    this.#values.set(key, [...(this.#values.get(key) ?? []), checkedValue(value)]);
  }

  set(name, value) {
    this.#values.set(checkedName(name), [checkedValue(value)]);
  }

  get(name) {
    const key = checkedName(name);
    return this.#values.get(key)?.join(key === "cookie" ? "; " : ", ") ?? null;
  }

  getSetCookie() {
    return [...(this.#values.get("set-cookie") ?? [])];
  }

  has(name) {
    return this.#values.has(checkedName(name));
  }

  delete(name) {
    this.#values.delete(checkedName(name));
  }

  forEach(callback, receiver) {
    for (const [name, value] of this) callback.call(receiver, value, name, this);
  }

  *entries() {
    for (const name of [...this.#values.keys()].sort()) {
      const values = name === "set-cookie" ? this.getSetCookie() : [this.get(name)];
      for (const value of values) yield [name, value];
    }
  }

  keys() {
    return this.entries().map(([name]) => name);
  }

  values() {
    return this.entries().map(([, value]) => value);
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  get [Symbol.toStringTag]() {
    return "Headers";
  }

  [Symbol.for("nodejs.util.inspect.custom")](_depth, options, inspect) {
    return `Headers ${inspect(Object.fromEntries(this), options)}`;
  }
}
