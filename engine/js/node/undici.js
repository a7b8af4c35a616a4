// Stands in for the `undici` package, which speaks HTTP on sockets of its own. Here the host makes each request,
// so a dispatcher is accepted and never used.

import { Buffer } from "node/buffer.js";
import { EventEmitter } from "node/events.js";
import { Readable } from "node/stream.js";

import { Exchange } from "../network.js";
import { fetch } from "../web/fetch.js";
import { Headers } from "../web/headers.js";
import { Request } from "../web/request.js";
import { Response } from "../web/response.js";
import { refuseSocket } from "./sockets.js";

export class Dispatcher extends EventEmitter {
  #origin;

  constructor(origin) {
    super();
    this.#origin = origin;
  }

  request(options) {
    return request(new URL(options.path, options.origin ?? this.#origin), options);
  }

  compose() {
    return this;
  }

  async close() {}

  async destroy() {}
}

let globalDispatcher = new Dispatcher();
export const getGlobalDispatcher = () => globalDispatcher;

export function setGlobalDispatcher(dispatcher) {
  globalDispatcher = dispatcher;
}

/** Unlike `fetch`, this adds no header, follows no redirect and decompresses nothing. */
export async function request(address, { method = "GET", headers, body, query, signal } = {}) {
  const url = new URL(address);
  if (query) url.search = new URLSearchParams(query);
  const bytes = body == null ? undefined : await new Response(body).bytes();
  const exchange = new Exchange({ method, url: url.href, headers: [...new Headers(headers ?? undefined)] }, bytes);
  signal?.addEventListener?.("abort", () => exchange.abort(signal.reason));
  const head = await exchange.response;

  async function* chunks() {
    for (let chunk; (chunk = await exchange.read()); ) yield Buffer.from(chunk);
  }
  const stream = Readable.from(chunks(), { objectMode: false });
  for (const name of ["arrayBuffer", "blob", "bytes", "json", "text"]) stream[name] = () => new Response(stream)[name]();
  stream.dump = async () => exchange.abort();
  return { statusCode: head.status, headers: Object.fromEntries(new Headers(head.headers)), trailers: {}, body: stream };
}

/** Every interceptor and every connector is made, and never called. */
const makeNothing = () => () => {};
export const interceptors = new Proxy({}, { get: () => makeNothing });
export const buildConnector = makeNothing;
/** No error of undici's own is ever thrown, so `instanceof` is false for each of its classes. */
export const errors = new Proxy({}, { get: (classes, name) => (classes[name] ??= class extends Error {}) });

/** Packages extend these to make interceptors of their own. */
class Handler {}
export { Handler as DecoratorHandler, Handler as RedirectHandler, Handler as RetryHandler };

export class WebSocket extends EventTarget {
  constructor() {
    super();
    refuseSocket();
  }
}

export const { FormData, File } = globalThis;
export { fetch, Headers, Request, Response };
export { Dispatcher as Agent, Dispatcher as Client, Dispatcher as Pool, Dispatcher as RetryAgent };
export { Dispatcher as ProxyAgent, Dispatcher as EnvHttpProxyAgent };
