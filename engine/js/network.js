// One HTTP request and its response. The host sends it, if the plugin's grant allows that.
//
// Nothing here follows a redirect or decompresses a body, just as nothing in `node:http` does.

import { act } from "./host.js";

/** The exchanges that have not ended, by their numbers. */
const open = new Map();
let nextId = 1;

export class Exchange {
  #id = nextId++;
  #head = Promise.withResolvers();
  /** The host sends the body as it comes, so that a response which is never read holds no connection. */
  #chunks = [];
  /** Wakes the reader that waits for the next chunk. */
  #wakeReader;
  #failure;

  /**
   * @param {{method: string, url: string, headers: [string, string][]}} request
   * @param {Uint8Array} [body]
   */
  constructor(request, body) {
    open.set(this.#id, this);
    act({ type: "request", id: this.#id, ...request }, body);
  }

  /** @returns {Promise<{status: number, statusText: string, headers: [string, string][]}>} */
  get response() {
    return this.#head.promise;
  }

  /** @returns {Promise<Uint8Array | undefined>} The next part of the response's body, until there is none. */
  async read() {
    if (this.#chunks.length === 0 && open.has(this.#id)) await new Promise((resolve) => (this.#wakeReader = resolve));
    if (this.#failure) throw this.#failure.reason;
    return this.#chunks.shift();
  }

  /** Gives the exchange up. Whatever waits for it is rejected with `reason`. */
  abort(reason) {
    if (!open.has(this.#id)) return;
    act({ type: "abort", id: this.#id });
    this.#fail(reason);
  }

  receive(event) {
    if (event.type === "response") return this.#head.resolve(event);
    if (event.type === "failure") return this.#fail(Object.assign(new Error(event.message), { code: event.code }));
    if (event.type === "chunk") this.#chunks.push(event.body);
    else open.delete(this.#id);
    this.#wakeReader?.();
  }

  #fail(reason) {
    open.delete(this.#id);
    this.#failure = { reason };
    this.#head.reject(reason);
    this.#wakeReader?.();
  }
}

export function deliver(event) {
  open.get(event.id)?.receive(event);
}
