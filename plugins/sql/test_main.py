import pytest
from main import inspect_sql, translate_sql

from toolbay import InvalidArguments


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ("WITH a AS (SELECT 1 FROM z) UPDATE t SET x = 1 FROM A", ["t", "z"]),
        ("WITH a AS (SELECT 1 FROM a) SELECT * FROM a, s.a", ["a", "s.a"]),
        ("WITH RECURSIVE a AS (SELECT 1 UNION SELECT n FROM a) SELECT * FROM a", []),
        ("SELECT * FROM (WITH a AS (SELECT 1) SELECT * FROM a) AS b, a", ["a"]),
        ("INSERT INTO t SELECT * FROM generate_series(1, 3)", ["t"]),
    ],
)
def test_only_stored_tables_are_named(sql, tables):
    assert [statement.tables for statement in inspect_sql(sql, "postgres")] == [tables]


def test_each_statement_is_translated():
    sql = "SELECT IFNULL(`a`, 0) FROM t; SELECT 1;"
    assert translate_sql(sql, "mysql", "postgres") == 'SELECT COALESCE("a", 0) FROM t;\nSELECT 1'


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT\n(1 FROM", "line 2, at `FROM`: Expecting"),
        ("SELECT 'open", "not valid postgres"),
        ("VACUUM FULL t", "VACUUM is not understood"),
    ],
)
def test_sql_that_cannot_be_read_is_the_callers_fault(sql, reason):
    with pytest.raises(InvalidArguments, match=reason):
        translate_sql(sql, "postgres", "mysql")
