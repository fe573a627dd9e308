"""A client of the Trino that `.ci/trino` starts."""

import os
from types import SimpleNamespace

TRINO_PORT = int(os.environ.get("TEST_TRINO_PORT", 0))


class Trino:
    """Has the `execute` of a SQLite or psycopg connection."""

    def __init__(self):
        from trino.dbapi import connect

        self._connection = connect(
            "127.0.0.1", TRINO_PORT, user="rulewood", catalog="memory", schema="default"
        )

    def execute(self, sql, parameters=None):
        cursor = self._connection.cursor().execute(sql, parameters)
        # A statement is finished only once its rows are fetched.
        rows = cursor.fetchall()
        return SimpleNamespace(description=cursor.description, fetchall=lambda: rows)
