"""A PostgreSQL server of its own for a test or a benchmark, on loopback, with a password and TLS.

As a program, it runs the command that follows with the address in `TOOLBAY_TEST_POSTGRES`.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

PASSWORD = "pa55word-of-the-database"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(name):
    """Debian keeps PostgreSQL's programs off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")) or [shutil.which(name)]
    assert found[-1], f"{name} is needed: apt-get install postgresql"
    return found[-1]


class Postgres:
    """In a `PrivateNetwork`, it has the usual port and that network's certificate."""

    def __init__(self, network=None):
        self._network = network
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.getuid() == 0 and not network else None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp())
        self.port = 5432 if self._network else free_port()
        self.certificate = self.folder / "certificate.pem"
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
        if self._network:
            for name in ("certificate.pem", "key.pem"):
                shutil.copy(self._network.folder / name, self.folder)
        else:
            self._run(
                *("openssl", "req", "-x509", "-nodes", "-subj", "/CN=t", "-newkey", "rsa:2048"),
                *("-addext", "basicConstraints=critical,CA:FALSE"),
                *("-addext", "subjectAltName=DNS:localhost"),
                *("-keyout", "key.pem", "-out", self.certificate),
            )
        self._run(
            *(program("initdb"), "data", "--username=postgres", "--pwfile=password", "--no-sync"),
            *("--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"),
        )
        (self.folder / "data/postgresql.auto.conf").write_text(
            f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n"
            f"unix_socket_directories = '{self.folder}'\nssl = on\n"
            f"ssl_cert_file = '{self.certificate}'\nssl_key_file = '{self.folder}/key.pem'\n"
        )
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def _run(self, *args):
        if self._network:
            as_user = ["unshare", "--map-user=1000", "--map-group=1000", f"--wd={self.folder}"]
            return self._network.run(*as_user, *args)
        done = subprocess.run(
            args, cwd=self.folder, user=self._user, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self):
        self._run(program("pg_ctl"), "start", "--pgdata=data", "--log=log")

    def stop(self):
        """Ends it as a crash would, so that the next start has to recover."""
        self._run(program("pg_ctl"), "stop", "--pgdata=data", "--mode=immediate")

    def url(self, database="postgres"):
        return f"postgres://postgres:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, url=None):
        return self._run(program("psql"), "-XAtc", statement, url or self.url()).strip()

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)


if __name__ == "__main__":
    with Postgres() as server:
        env = os.environ | {"TOOLBAY_TEST_POSTGRES": server.url()}
        sys.exit(subprocess.call(sys.argv[1:], env=env))
