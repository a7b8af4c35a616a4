// The first script to run. It tells QuickJS where the engine's own modules are, and then starts main.js.
//
// `native` is described in native.js. `sources` has the text of each file in this folder, by its path here.
(function boot(native, sources) {
  "use strict";

  /** How the vendored files name each other. */
  const VENDORED_PREFIX = "__wasm_rquickjs_builtin/";

  /** The modules that a vendored file imports, where the file of that name is not the one. */
  const ELSEWHERE = {
    async_hooks: "engine/node/async_hooks.js",
    timeout: "engine/timers.js",
    console_native: "engine/node/system.js",
    fs_native: "engine/node/descriptors.js",
    process_native: "engine/node/system.js",
    dgram_native: "engine/node/sockets.js",
    dns_native: "engine/node/sockets.js",
    net_native: "engine/node/sockets.js",
    node_http_native: "engine/node/sockets.js",
    _http_common: "node/node_http_common.js",
    "base64-js": "node/base64.js",
    crypto: "node/web-crypto.js",
    "fs/promises": "node/fs_promises.js",
    http_blob: "node/fetch-blob-4.0.0.js",
    "internal/webstreams/util": "node/internal/webstreams_util.js",
    "stream/promises": "node/stream_promises.js",
    streams: "node/web-streams-polyfill-4.1.0.js",
    "timers/promises": "engine/node/timers_promises.js",
    web_crypto: "node/web-crypto.js",
  };

  function resolveVendored(specifier) {
    const name = specifier.replace(VENDORED_PREFIX, "").replace(/^node:/, "");
    if (Object.hasOwn(ELSEWHERE, name)) return ELSEWHERE[name];
    return name.endsWith("_native") ? `native:${name.slice(0, -"_native".length)}` : `node/${name}.js`;
  }

  function resolveRelative(specifier, importer) {
    const parts = importer.split("/").slice(0, -1);
    for (const part of specifier.split("/")) {
      if (part === "..") parts.pop();
      else if (part !== ".") parts.push(part);
    }
    return parts.join("/");
  }

  /** The engine's own modules are named `engine/PATH`, and the vendored ones `node/PATH`. */
  function resolve(specifier, importer) {
    if (importer === "engine/importer" || /^(native:|node\/)/.test(specifier)) return specifier;
    return specifier.startsWith(".") ? resolveRelative(specifier, importer) : resolveVendored(specifier);
  }

  function load(name) {
    const isVendored = name.startsWith("node/");
    const path = name.slice(name.indexOf("/") + 1);
    const source = isVendored ? native.builtinSource(path) : sources[path];
    if (source === undefined) throw new Error(`The engine has no module ${name}`);
    if (!isVendored) return { source, meta: { native } };
    // Vendored files expect a global `require`, which a program must not find.
    const require = (builtin) => native.hooks.requireBuiltin(builtin);
    return { source: `const require = import.meta.require; ${source}`, meta: { require } };
  }

  Object.assign(native.hooks, { resolve, load, trackRejection() {} });
  const [finished, main] = native.evaluateModule("engine/main.js");
  let failure;
  finished.catch((error) => (failure = error));
  native.runJobs();
  if (failure) throw failure;
  return main.namespace.turn;
});
