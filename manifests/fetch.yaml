name: fetch
description: Read a web page as Markdown.
version: 1.0.0
author: Toolbay
tags: [web]
category: research
runtime: rust
capabilities:
  http: ["*"]
tools:
  - name: fetch
    description: Read a web page as Markdown, or any other text at a URL as it is. A long one comes in pages.
    input_schema:
      type: object
      properties:
        url:
          type: string
          description: An https:// or http:// address.
        page:
          type: [integer, "null"]
          description: Which page to give, counting from 1.
          minimum: 1
        page_size:
          type: [integer, "null"]
          maximum: 500000
          minimum: 100
          description: The most characters in a page; 20000 if left out.
        raw:
          type: boolean
          description: Give HTML as it is.
          default: false
      required: [url]
      additionalProperties: false
    read_only: true
    concurrency_safe: true
    search_hints: [web, http, download, browse, website]
    example: '{"url": "https://example.com/guide", "page": 2}'
