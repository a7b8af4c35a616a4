// `node:http2`, which needs a socket. Packages read its constants as they load, even if they never connect.

import http2 from "node/http2.js";

import { refuseSocket } from "./sockets.js";

const constants = { NGHTTP2_NO_ERROR: 0, NGHTTP2_INTERNAL_ERROR: 2, NGHTTP2_CANCEL: 8 };
for (const name of ["authority", "method", "path", "scheme", "status"]) {
  constants[`HTTP2_HEADER_${name.toUpperCase()}`] = `:${name}`;
}

export default { ...http2, constants, connect: () => refuseSocket() };
