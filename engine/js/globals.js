// The globals of Node.

import "./node/bytes.js";
import "./web/locale.js";

import { AbortController, AbortSignal } from "node/abort_controller.js";
import { Buffer } from "node/buffer.js";
import console from "node/console.js";
import { TextDecoder, TextEncoder } from "node/encoding.js";
import { CustomEvent, Event, EventTarget } from "node/events.js";
import { Blob, File } from "node/fetch-blob-4.0.0.js";
import { FormData } from "node/formdata-polyfill-4.0.10.js";
import { Intl } from "node/intl.js";
import { PerformanceObserver, performance } from "node/perf_hooks.js";
import structuredClone from "node/structured_clone.js";
import { URL, URLSearchParams } from "node/url.js";
import { webcrypto } from "node/web-crypto.js";
import * as streams from "node/webstreams.js";
import { MessageChannel, MessagePort } from "node/worker_threads.js";

import { loadCommonBuiltins } from "./loader/builtins.js";
import process from "./node/process.js";
import { clearImmediate, clearInterval, clearTimeout, setImmediate, setInterval, setTimeout } from "./timers.js";
import { CompressionStream, DecompressionStream } from "./web/compression.js";
import { fetch } from "./web/fetch.js";
import { Headers } from "./web/headers.js";
import { Request } from "./web/request.js";
import { Response } from "./web/response.js";

class MessageEvent extends Event {
  constructor(type, init = {}) {
    super(type, init);
    this.data = init.data ?? null;
    this.origin = init.origin ?? "";
    this.lastEventId = init.lastEventId ?? "";
  }
}

const navigator = {
  hardwareConcurrency: 1,
  language: "en-US",
  languages: ["en-US"],
  platform: "Linux x86_64",
  userAgent: `Node.js/${parseInt(process.versions.node, 10)}`,
};

// Monitoring libraries ask for this as they load. The program never idles, since it runs only within a turn.
performance.eventLoopUtilization ??= () => ({ idle: 0, active: performance.now(), utilization: 1 });

const globals = {
  ...{ global: globalThis, process, console, Buffer, navigator, performance, PerformanceObserver },
  ...{ setTimeout, setInterval, setImmediate, clearTimeout, clearInterval, clearImmediate },
  ...{ Event, EventTarget, CustomEvent, MessageEvent, MessageChannel, MessagePort, AbortController, AbortSignal },
  ...{ fetch, Headers, Request, Response, FormData, Blob, File, URL, URLSearchParams },
  ...{ TextEncoder, TextDecoder, CompressionStream, DecompressionStream, ...streams },
  ...{ crypto: webcrypto, Intl, structuredClone },
};
for (const [name, value] of Object.entries(globals)) {
  Object.defineProperty(globalThis, name, { value, writable: true, configurable: true, enumerable: false });
}

loadCommonBuiltins();
