// Compression, for `fetch` and for the web's streams. Each body is done in one piece, once all of it is there.

import { Buffer } from "node/buffer.js";
import { TransformStream } from "node/webstreams.js";
import zlib from "node/zlib.js";

/** Servers send `deflate` both with and without zlib's header, whose first byte ends in 8. */
const inflate = (bytes) => ((bytes[0] & 0x0f) === 8 ? zlib.inflateSync(bytes) : zlib.inflateRawSync(bytes));

const DECOMPRESSORS = new Map([
  ["br", zlib.brotliDecompressSync],
  ["deflate", inflate],
  ["deflate-raw", zlib.inflateRawSync],
  ["gzip", zlib.gunzipSync],
  ["x-gzip", zlib.gunzipSync],
]);
const COMPRESSORS = new Map([
  ["deflate", zlib.deflateSync],
  ["deflate-raw", zlib.deflateRawSync],
  ["gzip", zlib.gzipSync],
]);

export const isKnownCoding = (coding) => DECOMPRESSORS.has(coding);

export function decompress(bytes, coding) {
  return bytes.length === 0 ? bytes : new Uint8Array(DECOMPRESSORS.get(coding)(bytes));
}

function transformer(format, convert) {
  if (!convert) throw new TypeError(`Unsupported compression format: ${format}`);
  const chunks = [];
  return {
    transform: (chunk) => void chunks.push(Buffer.from(chunk)),
    flush: (controller) => controller.enqueue(new Uint8Array(convert(Buffer.concat(chunks)))),
  };
}

export class CompressionStream extends TransformStream {
  constructor(format) {
    super(transformer(format, COMPRESSORS.get(format)));
  }
}

export class DecompressionStream extends TransformStream {
  constructor(format) {
    super(transformer(format, DECOMPRESSORS.get(format)));
  }
}
