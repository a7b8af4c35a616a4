// `node:child_process`. Each function fails as it does in Node for a program that may not be run.

import { EventEmitter } from "node/events.js";
import { PassThrough } from "node/stream.js";

import { denied } from "../host.js";
import { nextTick } from "../tasks.js";

const refusal = (command) => Object.assign(denied("process", command, "EACCES"), { errno: -13, path: command });

export class ChildProcess extends EventEmitter {
  stdin = new PassThrough();
  stdout = new PassThrough().end();
  stderr = new PassThrough().end();
  stdio = [this.stdin, this.stdout, this.stderr];
  exitCode = null;

  kill() {
    return false;
  }

  ref() {}

  unref() {}
}

export function spawn(command) {
  const child = new ChildProcess();
  const error = refusal(command);
  nextTick(() => {
    child.exitCode = error.errno;
    child.emit("error", error);
    child.emit("close", error.errno, null);
  });
  return child;
}

export function exec(command, ...rest) {
  const callback = rest.find((argument) => typeof argument === "function");
  return spawn(command).on("error", (error) => callback?.(error, "", ""));
}

export function spawnSync(command) {
  return { error: refusal(command), status: null, signal: null, pid: 0, output: null, stdout: null, stderr: null };
}

export function execSync(command) {
  throw refusal(command);
}

export { exec as execFile, execSync as execFileSync, spawn as fork };
