// `node:http`, and all of `node:https` but its protocol. The server's classes are there for packages that load
// them, but nothing can listen.

import { EventEmitter } from "node/events.js";
import vendored from "node/node_http.js";
import { urlToHttpOptions } from "node/url.js";

import { ClientRequest, IncomingMessage } from "./http_client.js";

export function moduleFor(protocol, defaultPort) {
  /** The host keeps the connections and knows the proxies, so an agent only holds its options. */
  function Agent(options = {}) {
    const agent = this instanceof Agent ? this : Object.create(Agent.prototype);
    EventEmitter.call(agent);
    const { keepAlive = false, maxSockets = Infinity } = options;
    return Object.assign(agent, { options, keepAlive, maxSockets, protocol, defaultPort, requests: {}, sockets: {}, freeSockets: {} });
  }
  Object.setPrototypeOf(Agent.prototype, EventEmitter.prototype);
  Object.assign(Agent.prototype, { addRequest() {}, destroy() {}, getName: () => "" });

  function request(...args) {
    const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
    const isAddress = typeof args[0] === "string" || args[0] instanceof URL;
    const fromAddress = isAddress ? urlToHttpOptions(new URL(args.shift())) : {};
    const options = { ...fromAddress, ...args[0] };
    return new ClientRequest({ ...options, protocol: options.protocol ?? protocol }, callback);
  }

  const get = (...args) => request(...args).end();
  return { ...vendored, Agent, globalAgent: new Agent(), ClientRequest, IncomingMessage, request, get };
}

export default moduleFor("http:", 80);
