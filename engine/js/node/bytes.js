// Faster forms of what every message passes through. The vendored `Buffer` loops over each byte in JavaScript.

import { Buffer } from "node/buffer.js";

import { native, utf8 } from "../native.js";

const { from, byteLength, concat } = Buffer;
const { toString, indexOf } = Buffer.prototype;
const { subarray, indexOf: indexOfByte } = Uint8Array.prototype;

const isUtf8 = (encoding) => encoding === undefined || encoding === "utf8" || encoding === "utf-8";
const isIndex = (value) => value === undefined || (Number.isInteger(value) && value >= 0);
const asBuffer = (bytes) => Object.setPrototypeOf(bytes, Buffer.prototype);

// Libraries take this mark for a browser's imitation of Node, and some then refuse to load.
delete Buffer.TYPED_ARRAY_SUPPORT;

Buffer.from = function (value, encodingOrOffset, length) {
  if (typeof value === "string" && isUtf8(encodingOrOffset)) return asBuffer(utf8(value));
  if (value instanceof Uint8Array) return asBuffer(new Uint8Array(value));
  return from(value, encodingOrOffset, length);
};

Buffer.byteLength = function (value, encoding) {
  return typeof value === "string" && isUtf8(encoding) ? utf8(value).length : byteLength(value, encoding);
};

Buffer.concat = function (parts, length) {
  const isPlain = length === undefined && Array.isArray(parts) && parts.every((part) => part instanceof Uint8Array);
  if (!isPlain) return concat(parts, length);
  const joined = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    joined.set(part, offset);
    offset += part.length;
  }
  return asBuffer(joined);
};

Buffer.prototype.toString = function (encoding, start, end) {
  if (isIndex(start) && isIndex(end)) {
    if (isUtf8(encoding)) return native.decodeUtf8(this, start ?? 0, Math.min(end ?? Infinity, this.length));
    if (encoding === "base64") return subarray.call(this, start, end).toBase64();
    if (encoding === "hex") return subarray.call(this, start, end).toHex();
  }
  return toString.call(this, encoding, start, end);
};

Buffer.prototype.indexOf = function (value, start, encoding) {
  if (value === "\n" && isIndex(start) && isUtf8(encoding)) return indexOfByte.call(this, 0x0a, start);
  return indexOf.call(this, value, start, encoding);
};
