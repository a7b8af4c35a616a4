/** Checks JavaScript with ESLint's own `Linter`, against the rules in the plugin's config. */

import recommended from "@eslint/js";
import { Linter } from "eslint/universal";
import globals from "globals";

import { Output, buildTool, context } from "./toolbay/index.js";

const MAX_PROBLEMS = 200;

const linter = new Linter({ cwd: "/" });

/** ESLint's config for the plugin's config, whose keys are described in lint.yaml. */
function eslintConfig(config, sourceType) {
  const environments = (config.environments ?? ["browser", "node"]).map((name) => globals[name]);
  return [
    config.recommended === false ? {} : recommended.configs.recommended,
    {
      languageOptions: {
        sourceType,
        globals: Object.assign({}, ...environments, config.globals),
        parserOptions: { ecmaFeatures: { jsx: true } },
      },
      // The rules are the team's: a comment in the checked text cannot switch them off.
      linterOptions: { noInlineConfig: config.inline_config !== true },
      rules: config.rules ?? {},
    },
  ];
}

function check({ source, source_type: sourceType = "module", fix = false }, config) {
  const settings = eslintConfig(config, sourceType);
  const { messages, output } = fix
    ? linter.verifyAndFix(source, settings)
    : { messages: linter.verify(source, settings) };

  const syntaxError = messages.find((message) => message.fatal);
  const problems = messages.slice(0, MAX_PROBLEMS).map((message) => ({
    line: message.line,
    column: message.column,
    severity: message.severity === 2 ? "error" : "warning",
    rule: message.ruleId,
    message: message.message,
  }));
  const errors = messages.filter((message) => message.severity === 2).length;
  const remarks = [];
  if (syntaxError) remarks.push("The text does not parse, so no rule was checked.");
  if (messages.length > MAX_PROBLEMS) {
    remarks.push(`Only the first ${MAX_PROBLEMS} of ${messages.length} problems are listed.`);
  }
  return new Output(
    { errors, warnings: messages.length - errors, problems, fixed: output },
    { messages: remarks },
  );
}

export const lint = buildTool({
  name: "lint",
  description:
    "Check JavaScript or JSX source text against the team's ESLint rules. " +
    "Gives each problem with its line, column and rule.",
  inputSchema: {
    type: "object",
    properties: {
      source: { type: "string", description: "The text of one file." },
      source_type: { type: "string", enum: ["module", "commonjs", "script"], default: "module" },
      fix: {
        type: "boolean",
        default: false,
        description: "Also give the text with safe fixes applied, as `fixed`, and list only what remains.",
      },
    },
    required: ["source"],
    additionalProperties: false,
  },
  isReadOnly: true,
  isConcurrencySafe: true,
  execute: (args) => check(args, context().config),
});

// ESLint loads its rules and compiles their schemas on first use. Done here, that is in the snapshot.
check({ source: "export const a = (b) => { if (b) return `${b}`; };", fix: true }, {});
