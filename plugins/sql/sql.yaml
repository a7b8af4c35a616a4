name: sql
display_name: SQL
description: Translate SQL between dialects, and say which tables it touches.
version: 1.0.0
tags: [sql, database]
category: development
runtime: python
tools:
  - name: translate_sql
    examples:
      - arguments: { sql: "SELECT TOP 3 [name] FROM users", source: tsql, target: postgres }
        output: SELECT "name" FROM users LIMIT 3
  - name: inspect_sql
    examples:
      - arguments:
          sql: "WITH recent AS (SELECT * FROM shop.orders) SELECT * FROM recent JOIN users USING (id)"
          dialect: postgres
        output: [{ kind: select, tables: [shop.orders, users] }]
