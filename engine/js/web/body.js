// The body of a `Request` or a `Response`. It becomes a `ReadableStream` only if the program asks for one, since
// those are slow here and most bodies are read whole.

import { Buffer } from "node/buffer.js";
import { FormData, formDataToBlob } from "node/formdata-polyfill-4.0.10.js";
import { ReadableStream } from "node/webstreams.js";

import { native, utf8 } from "../native.js";

/**
 * @typedef {object} Source
 * @property {() => Promise<Uint8Array | undefined>} read Gives the next chunk, until there is none.
 * @property {(reason: unknown) => void} [abort]
 */

/** @param {() => Uint8Array | Promise<Uint8Array>} produce */
export function oneChunk(produce) {
  let isRead = false;
  return {
    async read() {
      if (isRead) return undefined;
      isRead = true;
      return produce();
    },
  };
}

/** @param {Source} source */
export async function readAll(source) {
  const chunks = [];
  for (let chunk; (chunk = await source.read()); ) chunks.push(chunk);
  return new Uint8Array(Buffer.concat(chunks).buffer);
}

export class Content {
  /** @type {Source | undefined} */
  #source;
  #stream;
  #isUsed = false;

  /** @param {Source | ReadableStream} from */
  constructor(from) {
    if (from instanceof ReadableStream) this.#stream = from;
    else this.#source = from;
  }

  /** The content of what a program gives as a body, and the media type that this implies. */
  static from(body) {
    if (body instanceof Content) return [body];
    if (body instanceof ReadableStream) return [new Content(body)];
    if (body instanceof FormData) return Content.from(formDataToBlob(body));
    if (body instanceof URLSearchParams) return [ofBytes(utf8(String(body))), "application/x-www-form-urlencoded;charset=UTF-8"];
    if (body instanceof ArrayBuffer) return [ofBytes(new Uint8Array(body).slice())];
    if (ArrayBuffer.isView(body)) return [ofBytes(new Uint8Array(body.buffer, body.byteOffset, body.byteLength).slice())];
    if (typeof body.arrayBuffer === "function" && typeof body.size === "number") {
      return [new Content(oneChunk(async () => new Uint8Array(await body.arrayBuffer()))), body.type];
    }
    if (typeof body[Symbol.asyncIterator] === "function") return [new Content(ofIterator(body[Symbol.asyncIterator]()))];
    return [ofBytes(utf8(String(body))), "text/plain;charset=UTF-8"];
  }

  get isUsed() {
    return this.#isUsed || Boolean(this.#stream?._disturbed);
  }

  get stream() {
    const source = this.#source;
    const underlying = {
      async pull(controller) {
        const chunk = await source.read();
        if (chunk) controller.enqueue(chunk);
        else controller.close();
      },
      cancel: (reason) => source.abort?.(reason),
    };
    this.#stream ??= new ReadableStream(underlying, { highWaterMark: 0 });
    return this.#stream;
  }

  async bytes() {
    if (this.isUsed || this.#stream?.locked) throw new TypeError("Body is unusable: Body has already been read");
    this.#isUsed = true;
    return readAll(this.#stream ? ofIterator(this.#stream.values()) : this.#source);
  }

  clone() {
    if (this.isUsed) throw new TypeError("Body has already been consumed.");
    const [kept, copy] = this.stream.tee();
    this.#stream = kept;
    return new Content(copy);
  }
}

const ofBytes = (bytes) => new Content(oneChunk(() => bytes));

function ofIterator(iterator) {
  return {
    async read() {
      const { done, value } = await iterator.next();
      if (done) return undefined;
      return typeof value === "string" ? utf8(value) : value;
    },
    abort: () => iterator.return?.(),
  };
}

/** The key of a request's or a response's `Content`, which is null if it has no body. */
export const CONTENT = Symbol("content");

/** The methods that `Request` and `Response` share. */
export class Body {
  constructor(body, headers) {
    const [content, type] = body == null ? [null] : Content.from(body);
    if (type && !headers.has("content-type")) headers.set("content-type", type);
    Object.defineProperty(this, CONTENT, { value: content });
  }

  get body() {
    return this[CONTENT]?.stream ?? null;
  }

  get bodyUsed() {
    return this[CONTENT]?.isUsed ?? false;
  }

  async bytes() {
    return (await this[CONTENT]?.bytes()) ?? new Uint8Array();
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  async blob() {
    return new Blob([await this.bytes()], { type: this.headers.get("content-type") ?? "" });
  }

  async text() {
    const text = native.decodeUtf8(await this.bytes());
    return text.startsWith("\ufeff") ? text.slice(1) : text;
  }

  async json() {
    return JSON.parse(await this.text());
  }

  async formData() {
    if (!this.headers.get("content-type")?.startsWith("application/x-www-form-urlencoded")) {
      throw new TypeError("Only a body of type application/x-www-form-urlencoded can be read as a form here.");
    }
    const form = new FormData();
    for (const [name, value] of new URLSearchParams(await this.text())) form.append(name, value);
    return form;
  }
}
