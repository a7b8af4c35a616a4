"""Reads SQL with sqlglot: translates it between dialects, and says what it touches."""

import importlib
import pkgutil
from dataclasses import dataclass
from typing import Literal

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError, UnsupportedError

from toolbay import InvalidArguments, tool

Dialect = Literal[
    "bigquery",
    "clickhouse",
    "duckdb",
    "mysql",
    "oracle",
    "postgres",
    "redshift",
    "snowflake",
    "spark",
    "sqlite",
    "trino",
    "tsql",
]

PLACE = "line {line}, at `{highlight}`: {description}"


@dataclass
class Statement:
    """What one statement is, and the tables that it names."""

    kind: str
    tables: list[str]


@tool(read_only=True, concurrency_safe=True)
def translate_sql(sql: str, source: Dialect, target: Dialect, pretty: bool = False) -> str:
    """Translate SQL from one database's dialect to another's, or format it.

    Args:
        sql: One or more statements.
        source: The dialect that it is written in.
        target: The dialect to write. To format only, give the same as `source`.
        pretty: Spread the result over indented lines.
    """
    try:
        return ";\n".join(
            statement.sql(target, pretty=pretty, unsupported_level=ErrorLevel.RAISE)
            for statement in parse(sql, source)
        )
    except UnsupportedError as error:
        raise InvalidArguments(f"this cannot be written for {target}: {error}") from None


@tool(read_only=True, concurrency_safe=True)
def inspect_sql(sql: str, dialect: Dialect) -> list[Statement]:
    """Check the syntax of SQL, and give each statement's kind and the tables that it names.

    Args:
        sql: One or more statements.
        dialect: The dialect that it is written in.
    """
    return [Statement(each.key, tables_of(each)) for each in parse(sql, dialect)]


def parse(sql: str, dialect: Dialect) -> list[exp.Expr]:
    try:
        statements = [statement for statement in sqlglot.parse(sql, dialect) if statement]
    except ParseError as error:
        # The error's own text marks the place with terminal escape codes.
        places = [PLACE.format_map(each) for each in error.errors]
        raise InvalidArguments(f"not valid {dialect}: {'; '.join(places) or error}") from None
    except SqlglotError as error:
        raise InvalidArguments(f"not valid {dialect}: {error}") from None
    for statement in statements:
        # sqlglot keeps syntax that it does not know as text, which would pass for a result.
        if isinstance(statement, exp.Command):
            raise InvalidArguments(f"this form of {statement.name} is not understood")
    return statements


def tables_of(statement: exp.Expr) -> list[str]:
    tables = [table for table in statement.find_all(exp.Table) if is_stored(table)]
    return sorted({".".join(part.name for part in table.parts) for table in tables})


def is_stored(table: exp.Table) -> bool:
    """False for a table function, and for a name that an enclosing WITH gives."""
    node: exp.Expr = table
    while not table.db and (parent := node.parent):
        if isinstance(parent, exp.With):
            visible = parent.expressions if parent.recursive else parent.expressions[: node.index]
        else:
            clause = parent.args.get("with_")
            visible = clause.expressions if clause and clause is not node else []
        if any(query.alias.lower() == table.name.lower() for query in visible):
            return False
        node = parent
    return bool(table.name)


# sqlglot imports much of itself on first use, and a call would compile those modules each time.
for module in pkgutil.walk_packages(sqlglot.__path__, "sqlglot."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
