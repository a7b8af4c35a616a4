# Build it with `toolbay build plugins/shell`.
name: shell
description: A bash interpreter that runs inside the sandbox.
version: 1.0.0
author: Toolbay
tags: [files, code]
category: development
runtime: rust
capabilities:
  folders: { workspace: write }
tools:
  - name: bash
    # Given in full, so that listing the tool does not wait for a large component to compile.
    description: >-
      Run a bash script in the workspace, with pipes, redirection and built-in text utilities such as
      grep, sed, awk, sort, find and diff. It cannot start programs or reach the network. Each call is
      a new shell, and only the workspace's files outlast it.
    input_schema:
      type: object
      properties:
        command:
          type: string
          description: The script, such as `grep -rn main src | sort | head`.
      required: [command]
      additionalProperties: false
    destructive: true
    search_hints: [shell, terminal, command, script]
    examples:
      - arguments: { command: "printf 'b\\na\\nb\\n' | sort -u" }
        output: { stdout: "a\nb\n", stderr: "", exitCode: 0 }
