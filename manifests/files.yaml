name: files
description: Read, search and change the files of a granted folder.
version: 1.1.0
author: Toolbay
tags: [files, code]
category: development
runtime: rust
capabilities:
  folders: { workspace: write }
tools:
  - name: read_file
    description: Read a text file of any size, a range of its lines, or its end. A long file is cut, and the result says where to go on.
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
        tail:
          type: [integer, "null"]
          description: Read this many lines from the end of the file, in place of offset.
          minimum: 1
        line_numbers:
          type: boolean
          description: Put its number and a tab before each line. They are not part of the file.
          default: false
        column:
          type: [integer, "null"]
          description: "For a very long line: the byte of the first line to start at, counting from 1."
          minimum: 0
      required: [file_path]
      additionalProperties: false
    output_schema:
      type: object
      properties:
        content: { type: string, contentMediaType: text/plain }
        firstLine: { type: integer }
        totalLines: { type: integer }
        truncated: { type: boolean }
      required: [content]
    read_only: true
    concurrency_safe: true
    search_hints: [cat, open, view, head, tail, log]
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
    description: Search the text of files of any size, line by line. Binary files and links are passed over.
    input_schema:
      type: object
      properties:
        pattern:
          type: string
          description: A regular expression, without look-around or back-references. One that holds `\n` may span lines.
        path:
          type: [string, "null"]
          description: The file or folder to search; the workspace if left out.
        glob:
          type: [string, "null"]
          description: Search only the files that match this, such as `*.rs` or `src/**/*.ts`; or all others, such as `!*.lock`.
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
    description: Replace exact text in a file. It must occur once, unless replace_all is set. For several replacements, give edits. The file keeps its encoding and line ends.
    input_schema:
      type: object
      properties:
        file_path:
          type: string
          description: Absolute, or relative to the workspace.
        old_string:
          type: [string, "null"]
          description: The text to replace, with its indentation and enough around it to be unique.
        new_string:
          type: [string, "null"]
          description: The text to put in its place.
        replace_all:
          type: boolean
          description: Replace every occurrence.
          default: false
        edits:
          type: [array, "null"]
          description: "In place of the three above: replacements to make in order, each on the result of the last. If one fails, the file is not changed."
          items:
            type: object
            description: One replacement.
            properties:
              old_string: { type: string }
              new_string: { type: string }
              replace_all: { type: boolean, default: false }
            required: [old_string, new_string]
            additionalProperties: false
      required: [file_path]
      additionalProperties: false
    destructive: true
    search_hints: [replace, change, patch, modify, multi edit]
    example: '{"file_path": "src/main.rs", "old_string": "retries = 3", "new_string": "retries = 5"}'

  - name: move_file
    description: Move or rename a file or folder, creating the folders above its new place.
    input_schema:
      type: object
      properties:
        source:
          type: string
          description: The file or folder to move.
        destination:
          type: string
          description: Its whole new path, with its name.
        overwrite:
          type: boolean
          description: Replace a file that is already at the destination. A folder is never replaced.
          default: false
      required: [source, destination]
      additionalProperties: false
    destructive: true
    search_hints: [rename, mv, directory]
    example: '{"source": "src/util.rs", "destination": "src/text/mod.rs"}'

  - name: delete_file
    description: Delete a file or an empty folder, or with recursive, a folder and all that it holds. This cannot be undone.
    input_schema:
      type: object
      properties:
        file_path:
          type: string
          description: Absolute, or relative to the workspace.
        recursive:
          type: boolean
          description: Delete a folder even if it is not empty.
          default: false
      required: [file_path]
      additionalProperties: false
    destructive: true
    search_hints: [remove, rm, unlink, rmdir, directory]
    example: '{"file_path": "notes/old.md"}'

  - name: create_directory
    description: Create a folder, and any that are missing above it. One that exists is left as it is.
    input_schema:
      type: object
      properties:
        path:
          type: string
          description: Absolute, or relative to the workspace.
      required: [path]
      additionalProperties: false
    destructive: false
    search_hints: [mkdir, make, new, folder]
    example: '{"path": "docs/images"}'
