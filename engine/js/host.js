// The two ways to the host: actions that it takes once this turn is over, and questions that it answers at once.

import { native, utf8 } from "./native.js";

let actions = [];

const toMessage = (head, body) => ({ head: JSON.stringify(head), body: typeof body === "string" ? utf8(body) : body });

/**
 * @param {{type: string}} head
 * @param {Uint8Array | string} [body]
 */
export function act(head, body) {
  actions.push(toMessage(head, body));
}

/** Gives the actions of this turn, and starts the next with none. */
export function takeActions() {
  const taken = actions;
  actions = [];
  return taken;
}

/**
 * @param {{type: string}} head
 * @param {Uint8Array | string} [body]
 */
export function ask(head, body) {
  return native.ask(toMessage(head, body));
}

/** The body of an event or an answer, as text. */
export const textOf = ({ body }) => (body ? native.decodeUtf8(body) : "");

export const askForText = (head, body) => textOf(ask(head, body));

/**
 * Tells the host that the program tried what no sandboxed program can do, and gives the error to throw.
 *
 * @param {"socket" | "process" | "addon"} what
 */
export function denied(what, subject, code) {
  const message = askForText({ type: "deny", what, subject: String(subject).toWellFormed() });
  return Object.assign(new Error(message), { code });
}
