// `fetch`, with the headers, redirects and decompression of Node's. Each hop is a request of its own to the host,
// and is checked against the grant on its own.

import { Buffer } from "node/buffer.js";

import { Exchange } from "../network.js";
import { CONTENT, Content, oneChunk, readAll } from "./body.js";
import { decompress, isKnownCoding } from "./compression.js";
import { Headers } from "./headers.js";
import { Request } from "./request.js";
import { ORIGIN, Response } from "./response.js";

const MAX_REDIRECTS = 20;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
const STATUSES_WITHOUT_BODY = [101, 204, 205, 304];
const BODY_HEADERS = ["content-encoding", "content-language", "content-length", "content-location", "content-type"];
const CREDENTIAL_HEADERS = ["authorization", "cookie", "host", "proxy-authorization"];

const fetchFailed = (cause) => new TypeError("fetch failed", { cause });

export async function fetch(input, init) {
  const request = new Request(input, init);
  const { signal } = request;
  if (signal.aborted) throw signal.reason;
  if (request.url.startsWith("data:")) return fromDataUrl(request.url);

  const hop = {
    url: new URL(request.url),
    method: request.method,
    headers: withDefaults(request),
    body: await request[CONTENT]?.bytes(),
  };
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const { head, source } = await send(hop, signal);
    const headers = new Headers(head.headers);
    const isRedirect = REDIRECT_STATUSES.includes(head.status) && headers.has("location");
    if (!isRedirect || request.redirect === "manual") {
      const hasBody = hop.method !== "HEAD" && !STATUSES_WITHOUT_BODY.includes(head.status);
      if (!hasBody) source.abort();
      const origin = { url: hop.url.href, type: "basic", redirected: redirects > 0 };
      const content = hasBody ? new Content(decoded(source, headers.get("content-encoding"))) : null;
      return new Response(content, { status: head.status, statusText: head.statusText, headers, [ORIGIN]: origin });
    }
    source.abort();
    if (request.redirect === "error") throw fetchFailed(new Error("unexpected redirect"));
    follow(hop, head.status, headers.get("location"));
  }
  throw fetchFailed(new Error("redirect count exceeded"));
}

function withDefaults(request) {
  const headers = new Headers(request.headers);
  const defaults = {
    accept: "*/*",
    "accept-encoding": request.url.startsWith("https:") ? "br, gzip, deflate" : "gzip, deflate",
    "accept-language": "*",
    "sec-fetch-mode": "cors",
    "user-agent": "node",
  };
  for (const [name, value] of Object.entries(defaults)) {
    if (!headers.has(name)) headers.set(name, value);
  }
  return headers;
}

/** Sends one hop, and gives the response's head and the source of its body. `signal` can end both. */
async function send({ url, method, headers, body }, signal) {
  if (signal.aborted) throw signal.reason;
  url.hash = "";
  // Node sends no `?` before an empty query.
  if (url.search === "") url.search = "";
  const exchange = new Exchange({ method, url: url.href, headers: [...headers] }, body);
  const onAbort = () => exchange.abort(signal.reason);
  const stopListening = () => signal.removeEventListener("abort", onAbort);
  signal.addEventListener("abort", onAbort);
  const fail = (wrap) => (error) => {
    stopListening();
    throw signal.aborted ? signal.reason : wrap(error);
  };

  const head = await exchange.response.catch(fail(fetchFailed));
  const source = {
    async read() {
      const chunk = await exchange.read().catch(fail((cause) => new TypeError("terminated", { cause })));
      if (!chunk) stopListening();
      return chunk;
    },
    abort(reason) {
      stopListening();
      exchange.abort(reason);
    },
  };
  return { head, source };
}

/** Turns `hop` into the request that a redirect asks for. */
function follow(hop, status, location) {
  const next = URL.parse(location, hop.url.href);
  if (!/^https?:$/.test(next?.protocol)) throw fetchFailed(new Error("URL scheme must be a HTTP(S) scheme"));
  const becomesGet = status === 303 ? hop.method !== "HEAD" : status <= 302 && hop.method === "POST";
  if (becomesGet) {
    hop.method = "GET";
    hop.body = undefined;
    for (const name of BODY_HEADERS) hop.headers.delete(name);
  }
  if (next.origin !== hop.url.origin) {
    for (const name of CREDENTIAL_HEADERS) hop.headers.delete(name);
  }
  hop.url = next;
}

function decoded(source, contentEncoding) {
  const codings = contentEncoding?.toLowerCase().split(/\s*,\s*/) ?? [];
  if (codings.length === 0 || !codings.every(isKnownCoding)) return source;
  const whole = oneChunk(async () => codings.reduceRight(decompress, await readAll(source)));
  return { read: whole.read, abort: source.abort };
}

function fromDataUrl(url) {
  const [, type, base64, data] = /^data:([^,]*?)(;base64)?,(.*)$/s.exec(url) ?? [];
  if (data === undefined) throw fetchFailed(new Error("failed to fetch the data URL"));
  const body = Buffer.from(decodeURIComponent(data), base64 ? "base64" : "utf8");
  const headers = { "content-type": type || "text/plain;charset=US-ASCII" };
  return new Response(body, { statusText: "OK", headers, [ORIGIN]: { url, type: "basic" } });
}
