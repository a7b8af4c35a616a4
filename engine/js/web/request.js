// `Request`, from the Fetch standard.

import { Body, CONTENT } from "./body.js";
import { Headers } from "./headers.js";

/** The standard writes only these methods in capitals. */
const STANDARD_METHOD = /^(delete|get|head|options|post|put)$/i;

/** The options that mean something only in a browser, with their defaults. Libraries test that they are there. */
const BROWSER_OPTIONS = {
  cache: "default",
  credentials: "same-origin",
  destination: "",
  duplex: "half",
  integrity: "",
  keepalive: false,
  mode: "cors",
  referrer: "about:client",
  referrerPolicy: "",
};

function parseAddress(input) {
  let url;
  try {
    url = new URL(input);
  } catch (cause) {
    throw new TypeError(`Failed to parse URL from ${input}`, { cause });
  }
  if (url.username || url.password) {
    throw new TypeError(`Request cannot be constructed from a URL that includes credentials: ${input}`);
  }
  return url.href;
}

export class Request extends Body {
  #fields;

  constructor(input, init) {
    const base = input instanceof Request ? input : undefined;
    const options = init ?? {};
    const headers = new Headers(options.headers ?? base?.headers);
    const body = options.body ?? base?.[CONTENT];
    super(body, headers);

    const method = String(options.method ?? base?.method ?? "GET");
    this.#fields = {
      url: base?.url ?? parseAddress(input),
      method: STANDARD_METHOD.test(method) ? method.toUpperCase() : method,
      headers,
      redirect: options.redirect ?? base?.redirect ?? "follow",
      signal: options.signal ?? base?.signal,
    };
    if (body != null && (this.method === "GET" || this.method === "HEAD")) {
      throw new TypeError("Request with GET/HEAD method cannot have body.");
    }
  }

  get url() {
    return this.#fields.url;
  }

  get method() {
    return this.#fields.method;
  }

  get headers() {
    return this.#fields.headers;
  }

  get redirect() {
    return this.#fields.redirect;
  }

  get signal() {
    this.#fields.signal ??= new AbortController().signal;
    return this.#fields.signal;
  }

  clone() {
    return new Request(this, { body: this[CONTENT]?.clone() });
  }

  get [Symbol.toStringTag]() {
    return "Request";
  }
}

for (const [name, value] of Object.entries(BROWSER_OPTIONS)) {
  Object.defineProperty(Request.prototype, name, { get: () => value, configurable: true });
}
