// The vendored `process`, given real streams and a real exit.

import { Buffer } from "node/buffer.js";
import process from "node/process.js";
import { Readable, Writable } from "node/stream.js";

import { ask, denied } from "../host.js";
import { nextTick } from "../tasks.js";

/** The release of Node whose behaviour the engine follows. */
const NODE_VERSION = "22.20.0";

let stdoutQuestion = "output";

/** A stream whose every write is done at once, as on a pipe in Node. */
function outputStream(fd, send) {
  const stream = new Writable();
  stream.write = (chunk, encoding, callback) => {
    const needsDecoding = typeof chunk === "string" && typeof encoding === "string";
    send(needsDecoding ? Buffer.from(chunk, encoding) : chunk);
    const done = callback ?? encoding;
    if (typeof done === "function") nextTick(done);
    return true;
  };
  return Object.assign(stream, { fd, _isStdio: true, end: () => stream });
}

function exit(code = process.exitCode) {
  const status = Number(code ?? 0) & 0xff;
  if (!process._exiting) {
    process._exiting = true;
    process.emit("exit", status);
  }
  ask({ type: "exit", status });
}

// Packages refuse to start on a platform that they do not know, and the sandbox's paths are those of Linux.
Object.assign(process, { platform: "linux", arch: "x64", title: "node", version: `v${NODE_VERSION}` });
Object.assign(process.versions, { node: NODE_VERSION, v8: "12.4.254.21", uv: "1.51.0" });
Object.assign(process, {
  nextTick,
  exit,
  reallyExit: exit,
  abort: () => exit(134),
  exitCode: undefined,
  dlopen(_module, file) {
    throw denied("addon", file, "ERR_DLOPEN_FAILED");
  },
});

const stdin = Object.assign(new Readable({ read() {} }), { fd: 0, ref: () => stdin, unref: () => stdin });
process.stdin = stdin;
// What a program says just before it exits must not wait for the end of the turn.
process.stdout = outputStream(1, (chunk) => ask({ type: stdoutQuestion }, chunk));
process.stderr = outputStream(2, (chunk) => ask({ type: "print" }, chunk));

/** A script gives its answer by other means, so its stdout is only text for its author. */
export function printStdout() {
  stdoutQuestion = "print";
}

export function receiveInput({ body }) {
  stdin.push(Buffer.from(body.buffer, body.byteOffset, body.length));
}

export function setSurroundings(variables, workingFolder) {
  for (const [name, value] of variables) process.env[name] = value;
  process.chdir(workingFolder);
}

export default process;
