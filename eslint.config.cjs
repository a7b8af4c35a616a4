// CommonJS, so that NODE_PATH can say where .ci/lint-scripts has installed these.
const js = require("@eslint/js");
const globals = require("globals");

const BROWSER = ["host/frontend/http/console/**"];
const GUEST = ["plugins/**", "sdk/**", "templates/**"];

module.exports = [
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" },
  },
  { files: BROWSER, languageOptions: { globals: globals.browser } },
  { files: GUEST, languageOptions: { globals: globals["shared-node-browser"] } },
  { ignores: [...BROWSER, ...GUEST], languageOptions: { globals: globals.node } },
];
