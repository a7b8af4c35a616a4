// `node:os`, telling the same story as `process`.

import os from "node/os.js";

export default Object.assign(os, {
  arch: () => process.arch,
  homedir: () => process.env.HOME,
  machine: () => "x86_64",
  platform: () => process.platform,
  release: () => "6.0.0",
  type: () => "Linux",
});
