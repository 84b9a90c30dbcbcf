"""A real PostgreSQL on loopback, for the tests marked `services`."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD = "s3cret @/:?&%#é-hunter2"
_LOGIN = f"jury:{quote(PASSWORD, safe='')}"


def _programs():
    on_path = [Path(found).resolve() for found in [shutil.which("pg_ctl")] if found]
    for program in on_path + sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))[::-1]:
        if program.with_name("initdb").exists():
            return program.parent
    return pytest.fail(
        "PostgreSQL's initdb and pg_ctl are neither on PATH nor under /usr/lib/postgresql. "
        "Install them: apt-get install postgresql"
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self):
        self._programs, self._numbers, self.port = _programs(), itertools.count(), free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="jurygraph-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD, encoding="utf-8")
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        access = ["--username=jury", "--pwfile=password", "--auth=scram-sha-256"]
        self._run("initdb", *access, "--encoding=UTF8", "--no-locale", "--no-sync")
        with (self._folder / "data/postgresql.conf").open("a") as settings:
            settings.write(f"port={self.port}\nlisten_addresses='127.0.0.1'\n")
            settings.write("unix_socket_directories=''\nfsync=off\nautovacuum=off\n")
        self._run("pg_ctl", "start", "--log=log")
        return self

    def __exit__(self, *_):
        self._run("pg_ctl", "stop", "--mode=immediate")
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        options = {"cwd": self._folder, "user": self._user, "capture_output": True, "text": True}
        done = subprocess.run(command, timeout=180, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    @contextmanager
    def down(self):
        """Crashes the server, and starts it again afterwards."""
        self._run("pg_ctl", "stop", "--mode=immediate")
        try:
            yield
        finally:
            self._run("pg_ctl", "start", "--log=log")

    def url(self, database, login=_LOGIN):
        return f"postgresql://{login}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        name = f"db{next(self._numbers)}"
        sql(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)


def sql(url, query):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None
