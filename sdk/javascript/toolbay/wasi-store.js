/** The key-value store of a component, over wasi:keyvalue. */

import { Cas, increment, swap } from "wasi:keyvalue/atomics@0.2.0-draft2";
import { open } from "wasi:keyvalue/store@0.2.0-draft2";

import { KeyValueError } from "./key-value.js";

/** Opened by the first call that needs it, since a snapshot can hold no handle. */
let bucket;

const encode = (text) => new TextEncoder().encode(text);
const decode = (bytes) => bytes && new TextDecoder().decode(bytes);
const dispose = (handle) => handle[Symbol.dispose ?? Symbol.for("dispose")]();

function withBucket(work) {
  try {
    return work((bucket ??= open("default")));
  } catch (error) {
    if (!error.payload) throw error;
    const cause = error.payload.tag === "store-error" ? error.payload.val : error.payload;
    throw new KeyValueError(cause.tag === "other" ? cause.val : undefined);
  }
}

function swapIfUnchanged(cas, expected, text) {
  if (decode(cas.current()) !== expected) {
    dispose(cas);
    return false;
  }
  try {
    swap(cas, encode(text));
    return true;
  } catch (error) {
    if (error.payload?.tag !== "cas-failed") throw error;
    dispose(error.payload.val);
    return false;
  }
}

/** @type {import("./key-value.js").Store} */
export const store = {
  get: (key) => withBucket((opened) => decode(opened.get(key))),
  set: (key, text) => withBucket((opened) => opened.set(key, encode(text))),
  delete: (key) => withBucket((opened) => opened.delete(key)),
  list: (cursor) => withBucket((opened) => opened.listKeys(cursor)),
  increment: (key, delta) => withBucket((opened) => Number(increment(opened, key, BigInt(delta)))),
  swap: (key, expected, text) => withBucket((opened) => swapIfUnchanged(Cas.new(opened, key), expected, text)),
};
