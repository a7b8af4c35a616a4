// `node:crypto`, as an object that a program may change.

import * as crypto from "node/web-crypto.js";

export default { ...crypto };
