name: "{{name}}"
version: 0.1.0
runtime: javascript

# Each description and schema comes from the tool in main.js.
tools:
  - name: "{{name}}"
    export: greet
    examples:
      - arguments: { name: Ada }
        output: Hello, Ada!

# What the plugin needs outside its sandbox; the operator allows it with `toolbay grant`.
# capabilities:
#   http: ["https://api.example.com"]
