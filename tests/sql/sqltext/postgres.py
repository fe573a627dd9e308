"""A throwaway PostgreSQL cluster that listens only on a Unix socket in its own folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


def binaries():
    on_path = [shutil.which("initdb")] if shutil.which("initdb") else []
    for initdb in [*on_path, *Path("/usr/lib/postgresql").glob("*/bin/initdb")]:
        return Path(initdb).resolve().parent
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return give_up("PostgreSQL is not installed")


@contextmanager
def running_postgres():
    """A psycopg connection, in autocommit."""
    programs = binaries()
    import psycopg

    # PostgreSQL will not run as root, and pytest's own folders are closed to other users.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="rulewood-pg-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=rulewood", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-c listen_addresses= -c fsync=off -k {folder} -p 5432"
        run("pg_ctl", "-l", f"{folder}/log", "-o", options, "start")
        try:
            with psycopg.connect(
                host=folder, port=5432, user="rulewood", dbname="postgres", autocommit=True
            ) as opened:
                yield opened
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
