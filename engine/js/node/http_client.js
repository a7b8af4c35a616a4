// The client of `node:http`. A request is sent when it ends, so its length is always known.

import { Buffer } from "node/buffer.js";
import { EventEmitter } from "node/events.js";
import { validateHeaderName, validateHeaderValue } from "node/node_http.js";
import { Readable, Stream } from "node/stream.js";

import { Exchange } from "../network.js";
import { nextTick } from "../tasks.js";

/** Node keeps the first of these headers where a response repeats one, and joins any other. */
const SINGLE_HEADERS = new Set(["content-length", "content-type", "etag", "last-modified", "location", "retry-after"]);

const errorWith = (code, message) => Object.assign(new Error(message), { code });

/** Stands for the connection, which the host has. Libraries set options on it, and time out through it. */
class Socket extends EventEmitter {
  #request;
  connecting = false;
  destroyed = false;
  readable = true;
  writable = true;

  constructor(request) {
    super();
    this.#request = request;
    this.encrypted = this.authorized = request.protocol === "https:";
  }

  setTimeout(milliseconds, callback) {
    if (callback) this.once("timeout", callback);
    this.#request.setTimeout(milliseconds);
    return this;
  }

  destroy(error) {
    this.#request.destroy(error);
    return this;
  }
}
for (const name of ["setKeepAlive", "setNoDelay", "ref", "unref", "pause", "resume", "end"]) {
  Socket.prototype[name] = function ignore() {
    return this;
  };
}

/** A function, since old libraries call it on an object of their own. */
export function IncomingMessage(socket) {
  Readable.call(this);
  Object.assign(this, { socket, connection: socket, complete: false, aborted: false, url: "", method: null });
  Object.assign(this, { httpVersion: "1.1", httpVersionMajor: 1, httpVersionMinor: 1 });
  Object.assign(this, { headers: {}, rawHeaders: [], trailers: {}, rawTrailers: [] });
}
Object.setPrototypeOf(IncomingMessage.prototype, Readable.prototype);
Object.setPrototypeOf(IncomingMessage, Readable);

IncomingMessage.prototype._read = function _read() {};

IncomingMessage.prototype.setTimeout = function setTimeout(milliseconds, callback) {
  this.socket.setTimeout(milliseconds, callback);
  return this;
};

function addHeader(message, name, value) {
  const { headers } = message;
  message.rawHeaders.push(name, value);
  if (name === "set-cookie") (headers[name] ??= []).push(value);
  else if (!Object.hasOwn(headers, name)) headers[name] = value;
  else if (!SINGLE_HEADERS.has(name)) headers[name] += `, ${value}`;
}

export class ClientRequest extends Stream {
  /** Each header's name as it was given, with its value, by the name in lower case. */
  #headers = new Map();
  #chunks = [];
  #origin;
  #exchange;
  #idleTimer;
  #isClosed = false;
  res = null;
  writable = true;
  finished = false;
  writableEnded = false;
  writableFinished = false;
  headersSent = false;
  destroyed = false;
  aborted = false;
  reusedSocket = false;

  constructor(options, callback) {
    super();
    this.method = (options.method ?? "GET").toUpperCase();
    this.protocol = options.protocol ?? "http:";
    this.host = options.hostname ?? options.host?.replace(/(?<=^[^:]*|\]):\d+$/, "") ?? "localhost";
    this.path = options.path || "/";
    this.agent = options.agent;
    const host = this.host.includes(":") && !this.host.startsWith("[") ? `[${this.host}]` : this.host;
    this.#origin = `${this.protocol}//${host}${options.port ? `:${options.port}` : ""}`;
    this.socket = this.connection = new Socket(this);

    for (const [name, value] of headerEntries(options.headers)) this.setHeader(name, value);
    if (options.auth && !this.hasHeader("authorization")) {
      this.setHeader("Authorization", `Basic ${Buffer.from(options.auth).toString("base64")}`);
    }
    if (callback) this.once("response", callback);
    if (options.timeout) this.setTimeout(options.timeout);
    if (options.signal) this.#follow(options.signal);
    nextTick(() => this.destroyed || this.emit("socket", this.socket));
  }

  #follow(signal) {
    const abort = () => {
      const error = errorWith("ABORT_ERR", "The operation was aborted");
      this.destroy(Object.assign(error, { name: "AbortError", cause: signal.reason }));
    };
    if (signal.aborted) return abort();
    signal.addEventListener("abort", abort);
    this.once("close", () => signal.removeEventListener("abort", abort));
  }

  setHeader(name, value) {
    validateHeaderName(name);
    validateHeaderValue(name, value);
    this.#headers.set(name.toLowerCase(), [name, value]);
    return this;
  }

  appendHeader(name, value) {
    return this.setHeader(name, [this.getHeader(name) ?? [], value].flat());
  }

  getHeader(name) {
    return this.#headers.get(name.toLowerCase())?.[1];
  }

  getHeaders() {
    return Object.fromEntries([...this.#headers].map(([key, [, value]]) => [key, value]));
  }

  getHeaderNames() {
    return [...this.#headers.keys()];
  }

  hasHeader(name) {
    return this.#headers.has(name.toLowerCase());
  }

  removeHeader(name) {
    this.#headers.delete(name.toLowerCase());
  }

  flushHeaders() {}

  setNoDelay() {}

  setSocketKeepAlive() {}

  /** Emits `timeout` once nothing has arrived for this long. As in Node, that does not end the request. */
  setTimeout(milliseconds, callback) {
    if (callback) this.once("timeout", callback);
    clearTimeout(this.#idleTimer);
    if (milliseconds > 0 && !this.#isClosed) {
      this.#idleTimer = setTimeout(() => {
        this.socket.emit("timeout");
        this.emit("timeout");
      }, milliseconds);
    }
    return this;
  }

  write(chunk, encoding, callback) {
    const done = typeof encoding === "function" ? encoding : callback;
    this.#chunks.push(Buffer.from(chunk, typeof encoding === "string" ? encoding : undefined));
    if (done) nextTick(done);
    return true;
  }

  end(...args) {
    if (typeof args.at(-1) === "function") this.once("finish", args.pop());
    if (this.finished) return this;
    if (args[0]) this.write(...args);
    this.finished = this.writableEnded = this.headersSent = true;
    nextTick(() => this.destroyed || this.#send());
    return this;
  }

  #send() {
    const headers = [];
    for (const [name, value] of this.#headers.values()) {
      for (const item of [value].flat()) headers.push([name, String(item)]);
    }
    // A path that is a whole address is meant for a proxy. The host has its own.
    const url = this.path.startsWith("/") ? this.#origin + this.path : this.path;
    this.#exchange = new Exchange({ method: this.method, url, headers }, Buffer.concat(this.#chunks.splice(0)));
    this.#exchange.response.then(
      (head) => nextTick(() => this.destroyed || this.#respond(head)),
      (error) => this.destroy(error),
    );
    this.writableFinished = true;
    this.emit("finish");
  }

  #respond({ status, statusText, headers }) {
    const response = new IncomingMessage(this.socket);
    Object.assign(response, { statusCode: status, statusMessage: statusText, req: this });
    for (const [name, value] of headers) addHeader(response, name, value);
    response._read = () => this.#readInto(response);
    response._destroy = (error, done) => {
      this.destroy();
      // As in Node, a response that nobody listens to does not crash the program.
      done(response.listenerCount("error") > 0 ? error : null);
    };
    this.res = response;
    this.#idleTimer?.refresh();
    if (!this.emit("response", response)) response.resume();
  }

  async #readInto(response) {
    let chunk;
    try {
      chunk = await this.#exchange.read();
    } catch (error) {
      return this.destroy(error);
    }
    this.#idleTimer?.refresh();
    response.complete = chunk === undefined;
    response.push(chunk ? Buffer.from(chunk.buffer) : null);
  }

  abort() {
    if (!this.aborted) nextTick(() => this.emit("abort"));
    this.aborted = true;
    this.destroy();
  }

  destroy(error) {
    if (this.destroyed) return this;
    this.destroyed = this.socket.destroyed = true;
    this.#exchange?.abort(error);
    nextTick(() => this.#close(error));
    return this;
  }

  #close(error) {
    this.#isClosed = true;
    clearTimeout(this.#idleTimer);
    if (!this.res) {
      this.emit("error", error ?? errorWith("ECONNRESET", "socket hang up"));
    } else if (!this.res.complete && !this.res.destroyed) {
      this.res.aborted = true;
      this.res.emit("aborted");
      this.res.destroy(error ?? errorWith("ECONNRESET", "aborted"));
    }
    this.socket.emit("close", false);
    this.emit("close");
  }
}

/** Headers may be an object, a list of pairs, or one flat list of names and values. */
function headerEntries(headers) {
  if (!Array.isArray(headers)) return Object.entries(headers ?? {});
  const flat = headers.flat();
  return flat.flatMap((name, index) => (index % 2 === 0 ? [[name, flat[index + 1]]] : []));
}
