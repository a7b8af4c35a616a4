# Build it with `toolbay build plugins/shell`. The description and schema come from src/lib.rs.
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
    destructive: true
    examples:
      - arguments: { command: "printf 'b\\na\\nb\\n' | sort -u" }
        output: { stdout: "a\nb\n", stderr: "", exitCode: 0 }
