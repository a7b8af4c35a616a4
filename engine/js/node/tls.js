// `node:tls`. Requests are encrypted by the host, so there is nothing to configure and no socket to open.

import tls from "node/tls.js";

import { refuseSocket } from "./sockets.js";

export default {
  ...tls,
  connect: () => refuseSocket(),
  createSecureContext: () => ({ context: { addCACert() {} } }),
  getCACertificates: () => [],
};
