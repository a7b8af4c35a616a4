name: add
description: Add two numbers.
version: 1.0.0
author: Toolbay
tags: [math]
category: utilities
runtime: rust
tools:
  - name: add
    description: Add two numbers.
    input_schema:
      type: object
      properties:
        a: { type: number }
        b: { type: number }
      required: [a, b]
      additionalProperties: false
    read_only: true
    concurrency_safe: true
    search_hints: [sum, plus, arithmetic]
    examples:
      - { arguments: { a: 2, b: 3 }, output: 5 }
