// The native half of the vendored `fs`, with descriptors 1 and 2. Loggers write to those by number.

import * as files from "native:fs";

import { utf8 } from "../native.js";

export * from "native:fs";

const streamOf = (fd) => [undefined, process.stdout, process.stderr][fd];

function writeTo(stream, bytes) {
  stream.write(bytes);
  return { bytesWritten: bytes.length };
}

export function fs_write_string(fd, text, position) {
  const stream = streamOf(fd);
  return stream ? writeTo(stream, utf8(text)) : files.fs_write_string(fd, text, position);
}

export function fs_write_buffer(fd, bytes, offset, length, position) {
  const stream = streamOf(fd);
  if (stream) return writeTo(stream, bytes.subarray(offset, offset + length));
  return files.fs_write_buffer(fd, bytes, offset, length, position);
}

export const fs_fsync = (fd) => (streamOf(fd) ? undefined : files.fs_fsync(fd));
export const fs_close = (fd) => (streamOf(fd) ? undefined : files.fs_close(fd));
