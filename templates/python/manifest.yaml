name: "{{name}}"
version: 0.1.0
runtime: python

# Each description and schema comes from the tool in main.py.
tools:
  - name: "{{name}}"
    export: greet
    examples:
      - arguments: { name: Ada }
        output: Hello, Ada!

# What the plugin needs outside its sandbox; the operator allows it with `toolbay grant`.
# capabilities:
#   folders: { workspace: read }
#   http: ["https://api.example.com"]
