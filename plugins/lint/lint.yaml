name: lint
display_name: Lint
description: Check JavaScript against the team's ESLint rules.
version: 1.0.0
tags: [javascript, eslint, code]
category: development
runtime: javascript
config_schema:
  type: object
  additionalProperties: false
  properties:
    rules:
      description: >-
        ESLint's built-in rules, by name, as in eslint.config.js. Write rules of your own
        as selectors under no-restricted-syntax.
      type: object
    recommended:
      description: Start from ESLint's recommended rules.
      type: boolean
      default: true
    environments:
      description: Whose global names are defined.
      type: array
      items: { enum: [browser, node, worker, serviceworker, jest, mocha, vitest] }
      default: [browser, node]
    globals:
      description: More global names.
      type: object
      additionalProperties: { enum: [readonly, writable, "off"] }
    inline_config:
      description: Obey eslint-disable and the like in the checked text.
      type: boolean
      default: false
examples:
  - arguments: { source: "export const answer = 42;" }
    output: { errors: 0, warnings: 0, problems: [] }
  - arguments: { source: "debugger;" }
    output:
      errors: 1
      warnings: 0
      problems:
        - { line: 1, column: 1, severity: error, rule: no-debugger, message: "Unexpected 'debugger' statement." }
