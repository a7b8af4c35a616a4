name: files
description: Read, search and edit the files of a granted folder.
version: 1.0.0
author: Toolbay
tags: [files, code]
category: development
runtime: rust
capabilities:
  folders: { workspace: write }
tools:
  - name: read_file
    description: Read a text file, or a range of its lines. A long file is cut, and the result says where to go on.
    input_schema:
      type: object
      properties:
        file_path:
          type: string
          description: Absolute, or relative to the workspace.
        offset:
          type: [integer, "null"]
          description: The number of the first line to read, counting from 1.
          minimum: 0
        limit:
          type: [integer, "null"]
          description: How many lines to read; 2000 if left out.
          minimum: 1
      required: [file_path]
      additionalProperties: false
    read_only: true
    concurrency_safe: true
    search_hints: [cat, open, view]
    example: 'Lines 40 to 59: {"file_path": "src/main.rs", "offset": 40, "limit": 20}'

  - name: list_files
    description: List a folder, sorted by name. Folders end in `/`.
    input_schema:
      type: object
      properties:
        path:
          type: [string, "null"]
          description: The folder; the workspace if left out.
        depth:
          type: [integer, "null"]
          description: How many levels to list; 1 if left out.
          minimum: 1
        include_ignored:
          type: boolean
          description: Include what .gitignore and .ignore files name.
          default: false
        limit:
          type: [integer, "null"]
          description: The most results to give; 500 if left out.
          minimum: 1
      additionalProperties: false
    read_only: true
    concurrency_safe: true
    search_hints: [ls, directory, tree]
    examples:
      - arguments: { depth: 2 }

  - name: glob
    description: Find files by name, sorted by path.
    input_schema:
      type: object
      properties:
        pattern:
          type: string
          description: Such as `src/**/*.{rs,toml}`. One without a `/`, such as `*.md`, matches at any depth.
        path:
          type: [string, "null"]
          description: The folder to search; the workspace if left out.
        include_ignored:
          type: boolean
          description: Include what .gitignore and .ignore files name.
          default: false
        limit:
          type: [integer, "null"]
          description: The most results to give; 500 if left out.
          minimum: 1
      required: [pattern]
      additionalProperties: false
    read_only: true
    concurrency_safe: true
    search_hints: [find, wildcard, filename]
    examples:
      - arguments: { pattern: "src/**/*.rs" }

  - name: grep
    description: Search the text of files, line by line. Binary files and links are passed over.
    input_schema:
      type: object
      properties:
        pattern:
          type: string
          description: A regular expression, without look-around or back-references.
        path:
          type: [string, "null"]
          description: The file or folder to search; the workspace if left out.
        glob:
          type: [string, "null"]
          description: Search only the files that match this, such as `*.rs` or `src/**/*.ts`.
        literal:
          type: boolean
          description: Take the pattern as plain text.
          default: false
        ignore_case:
          type: boolean
          description: Let upper and lower case match each other.
          default: false
        context:
          type: integer
          default: 0
          minimum: 0
          description: How many lines to show before and after each match.
          maximum: 50
        files_only:
          type: boolean
          description: Give only the paths of the files that match.
          default: false
        include_ignored:
          type: boolean
          description: Include what .gitignore and .ignore files name.
          default: false
        limit:
          type: [integer, "null"]
          description: The most results to give; 100 if left out.
          minimum: 1
      required: [pattern]
      additionalProperties: false
    read_only: true
    concurrency_safe: true
    search_hints: [search, regex, ripgrep, code]
    examples:
      - arguments: { pattern: "fn \\w+_test", glob: "*.rs", context: 2 }

  - name: write_file
    description: Create a file and its folders, or replace all of a file, which keeps its encoding and line ends. To change part of a file, use edit_file.
    input_schema:
      type: object
      properties:
        file_path:
          type: string
          description: Absolute, or relative to the workspace.
        content:
          type: string
          description: The whole text of the file.
      required: [file_path, content]
      additionalProperties: false
    destructive: true
    search_hints: [create, save, overwrite]
    example: '{"file_path": "notes/plan.md", "content": "# Plan\n"}'

  - name: edit_file
    description: Replace exact text in a file. It must occur once, unless replace_all is set. The file keeps its encoding and line ends.
    input_schema:
      type: object
      properties:
        file_path:
          type: string
          description: Absolute, or relative to the workspace.
        old_string:
          type: string
          description: The text to replace, with its indentation and enough around it to be unique.
        new_string:
          type: string
          description: The text to put in its place.
        replace_all:
          type: boolean
          description: Replace every occurrence.
          default: false
      required: [file_path, old_string, new_string]
      additionalProperties: false
    destructive: true
    search_hints: [replace, change, patch, modify]
    example: '{"file_path": "src/main.rs", "old_string": "retries = 3", "new_string": "retries = 5"}'
