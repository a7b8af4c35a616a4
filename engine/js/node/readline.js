// `node:readline`, for streams that are not terminals.

import { EventEmitter } from "node/events.js";
import { Readable } from "node/stream.js";
import { StringDecoder } from "node/string_decoder.js";

export class Interface extends EventEmitter {
  #decoder = new StringDecoder("utf8");
  #partialLine = "";
  #prompt = "> ";
  /** Takes the next line, in place of the `line` event. */
  #onAnswer;
  terminal = false;
  closed = false;

  constructor(options, output) {
    super();
    this.input = options.input ?? options;
    this.output = options.output ?? output;
    this.input.on("data", this.#onData).on("end", this.#onEnd).on("error", this.#onError);
    this.input.resume();
  }

  #onData = (chunk) => {
    const lines = (typeof chunk === "string" ? chunk : this.#decoder.write(chunk)).split("\n");
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop();
    for (const line of lines) this.#onLine(line.endsWith("\r") ? line.slice(0, -1) : line);
  };

  #onEnd = () => {
    if (this.#partialLine) this.#onLine(this.#partialLine);
    this.close();
  };

  #onError = (error) => this.emit("error", error);

  #onLine(line) {
    const onAnswer = this.#onAnswer;
    this.#onAnswer = undefined;
    if (onAnswer) onAnswer(line);
    else this.emit("line", line);
  }

  /** With no callback it gives a promise, as in `node:readline/promises`. */
  question(query, ...rest) {
    this.output?.write(query);
    this.#onAnswer = rest.find((argument) => typeof argument === "function");
    return this.#onAnswer ? undefined : new Promise((resolve) => (this.#onAnswer = resolve));
  }

  setPrompt(prompt) {
    this.#prompt = prompt;
  }

  prompt() {
    this.output?.write(this.#prompt);
  }

  pause() {
    this.input.pause();
    return this;
  }

  resume() {
    this.input.resume();
    return this;
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    this.input.off("data", this.#onData).off("end", this.#onEnd).off("error", this.#onError);
    this.pause().emit("close");
  }

  [Symbol.asyncIterator]() {
    // The listeners are added now, so that no line is lost before the first is asked for.
    const lines = new Readable({ objectMode: true, read() {} });
    this.on("line", (line) => lines.push(line));
    this.on("close", () => lines.push(null));
    this.on("error", (error) => lines.destroy(error));
    return lines[Symbol.asyncIterator]();
  }
}

export const createInterface = (options, output) => new Interface(options, output);
export const promises = { Interface, createInterface };

/** There is no cursor to move. */
const ignore = () => true;
export { ignore as clearLine, ignore as clearScreenDown, ignore as cursorTo, ignore as moveCursor, ignore as emitKeypressEvents };
