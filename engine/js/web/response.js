// `Response`, from the Fetch standard.

import { Body, CONTENT } from "./body.js";
import { Headers } from "./headers.js";

/** The key of the fields that only `fetch` may give to the constructor. */
export const ORIGIN = Symbol("origin");

export class Response extends Body {
  #fields;

  constructor(body, init) {
    const headers = new Headers(init?.headers);
    super(body, headers);
    const { status = 200, statusText = "", [ORIGIN]: origin } = init ?? {};
    if (!origin && !(status >= 200 && status <= 599)) {
      throw new RangeError('init["status"] must be in the range of 200 to 599, inclusive.');
    }
    this.#fields = { status, statusText, headers, url: "", type: "default", redirected: false, ...origin };
  }

  static json(value, init) {
    const headers = new Headers(init?.headers);
    if (!headers.has("content-type")) headers.set("content-type", "application/json");
    return new Response(JSON.stringify(value), { ...init, headers });
  }

  static redirect(url, status = 302) {
    return new Response(null, { status, headers: { location: new URL(url).href } });
  }

  static error() {
    return new Response(null, { status: 0, [ORIGIN]: { type: "error" } });
  }

  get ok() {
    return this.status >= 200 && this.status <= 299;
  }

  get status() {
    return this.#fields.status;
  }

  get statusText() {
    return this.#fields.statusText;
  }

  get headers() {
    return this.#fields.headers;
  }

  get url() {
    return this.#fields.url;
  }

  get type() {
    return this.#fields.type;
  }

  get redirected() {
    return this.#fields.redirected;
  }

  clone() {
    const { status, statusText, headers, url, type, redirected } = this.#fields;
    return new Response(this[CONTENT]?.clone(), { status, statusText, headers, [ORIGIN]: { url, type, redirected } });
  }

  get [Symbol.toStringTag]() {
    return "Response";
  }
}
