// What the vendored `net`, `dgram`, `dns` and `http` expect of their native halves. The sandbox has no sockets.

import { denied } from "../host.js";

export function refuseSocket() {
  throw denied("socket", "", "EACCES");
}

/** The vendored `net` reports a failure as an event only once it has a handle. */
export const create_tcp_socket = () => ({ bind: refuseSocket, connect: refuseSocket, close() {} });
export const create_tcp_listener = () => refuseSocket();
export const create_socket = () => refuseSocket();

export const resolve = async () => refuseSocket();

/** Only the vendored HTTP client would use this, and `http.js` replaces that. */
export const NodeHttpClientRequest = undefined;
