"""A real PostgreSQL server from conda-forge, on loopback, with a password."""

import os
import pwd
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

import psycopg

from maar.local.children import LOOPBACK, die_with_parent, reserve_port
from maar.local.tools import install_packages
from tests.support.waiting import once_accepted

PASSWORD = "hunter2@s3cret/%"


class Server:
    def __init__(self, folder):
        self._folder, self._port = folder, reserve_port()
        self._as_user, caches = {}, None
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            # It refuses to run as root, and another user cannot enter root's own cache.
            nobody, caches = pwd.getpwnam("nobody"), Path("/var/cache")
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        self._bin = install_packages("postgresql", ("postgresql==18.6",), caches=caches).bin
        flags = ("--username=maar", "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        initdb = self._run("initdb", "--pgdata=data", "--encoding=UTF8", "--locale=C", *flags)
        assert initdb.wait() == 0, (folder / "log").read_text()

    def start(self):
        flags = (f"--listen_addresses={LOOPBACK}", "--unix_socket_directories=", "--fsync=off")
        self._process = self._run("postgres", "-D", "data", f"--port={self._port}", *flags)
        once_accepted(partial(self._execute, "SELECT 1"), psycopg.OperationalError)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def new_database(self):
        """The URL of an empty schema, which costs far less than a database."""
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE SCHEMA {name}")
        return f"{self._url()}?options=-csearch_path%3D{name}"

    def _url(self):
        return f"postgresql://maar:{quote(PASSWORD, safe='')}@{LOOPBACK}:{self._port}/postgres"

    def _execute(self, statement):
        with psycopg.connect(self._url(), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program, *arguments):
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                [self._bin / program, *arguments],
                cwd=self._folder,
                env={"TZ": "UTC0"},
                stdout=log,
                stderr=log,
                preexec_fn=die_with_parent,
                **self._as_user,
            )


@contextmanager
def running_postgresql():
    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="maar-postgresql-") as folder:
        server = Server(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
