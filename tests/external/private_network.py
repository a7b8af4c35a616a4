"""A network namespace with nothing but a loopback device, in which a test runs all its programs.

There a test can use any name, address and port, and no packet or lookup can leave the machine.
"""

import itertools
import os
import shutil
import subprocess

import pytest
from conftest import require, wait_for

# The program's own names come from a file, and no name server is asked.
WITH_HOSTS = """
mount --bind "$1" /etc/hosts && mount --bind "$2" /etc/nsswitch.conf && shift 2 && exec "$@"
"""

NGINX = """
daemon off;
master_process off;
user root;
pid {folder}/nginx.pid;
events {{}}
http {{
    access_log {folder}/access.log;
    client_body_temp_path {folder}/body;
    proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/fastcgi;
    uwsgi_temp_path {folder}/uwsgi;
    scgi_temp_path {folder}/scgi;
    ssl_certificate {folder}/certificate.pem;
    ssl_certificate_key {folder}/key.pem;
    {servers}
}}
"""


def system_program(name, package):
    """Debian keeps some programs in /usr/sbin, which is not on every user's PATH."""
    return shutil.which(name, path="/usr/sbin") or require(name, f"apt-get install {package}")


def make_certificate(folder, names):
    """Writes `certificate.pem` for `names`, and its `key.pem`."""
    subprocess.run(
        [
            *(system_program("openssl", "openssl"), "req", "-x509", "-nodes", "-subj", "/CN=t"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)),
            *("-keyout", folder / "key.pem", "-out", folder / "certificate.pem"),
        ],
        capture_output=True,
        check=True,
    )


class PrivateNetwork:
    """`hosts` gives the address of each name. Each address is added to the loopback device."""

    def __init__(self, folder, env, hosts):
        self.folder = folder
        self.hosts = hosts
        self.certificate = folder / "certificate.pem"
        self.env = {name: value for name, value in env.items() if "proxy" not in name.lower()}
        self.env |= {"SSL_CERT_FILE": str(self.certificate)}
        self._processes = []
        self._serial = itertools.count()
        folder.mkdir()
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")

    def __enter__(self):
        # This process keeps the namespace alive until its input closes.
        unshare = [require("unshare", "it is part of Linux's util-linux"), "--map-root-user"]
        self._owner = subprocess.Popen(
            [*unshare, "--net", "sh", "-c", "echo ready; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if self._owner.stdout.readline() != b"ready\n":
            pytest.fail("a network namespace cannot be made: allow user namespaces, or run as root")
        ip = system_program("ip", "iproute2")
        self.run(ip, "link", "set", "lo", "up")
        for address in set(self.hosts.values()) - {"127.0.0.1"}:
            self.run(ip, "address", "add", address, "dev", "lo")
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()
        self._owner.communicate()

    def _command(self, args, hosts):
        file = self.folder / f"hosts-{next(self._serial)}"
        file.write_text("".join(f"{address} {name}\n" for name, address in hosts.items()))
        enter = ["nsenter", f"--target={self._owner.pid}", "--user", "--preserve-credentials"]
        with_hosts = ["sh", "-c", WITH_HOSTS, "sh", file, self.folder / "nsswitch.conf"]
        return [*enter, "--net", "unshare", "--mount", *with_hosts, *args]

    def run(self, *args, env=None, check=True):
        """Runs a program to its end, and gives what it printed."""
        done = subprocess.run(
            self._command(args, self.hosts),
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.stdout or done.returncode == 0, done.stderr
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout

    def start(self, *args, port, hosts=None):
        """Starts a server, which may know other names, and gives its log once it listens."""
        log = self.folder / f"{os.path.basename(args[0])}-{port}.log"
        with log.open("w") as file:
            command = self._command(args, hosts or self.hosts)
            process = subprocess.Popen(command, env=self.env, stdout=file, stderr=file)
        self._processes.append(process)

        def is_listening():
            assert process.poll() is None, log.read_text()
            return self.run(system_program("ss", "iproute2"), "-Hltn", f"sport = :{port}")

        wait_for(is_listening, f"a server on port {port}")
        return log

    def open(self, *args, env, **options):
        """Starts a program with just the variables in `env`, and gives the process."""
        only_these = ["env", "-i", *(f"{name}={value}" for name, value in env.items())]
        command = self._command([*only_these, *args], self.hosts)
        self._processes.append(subprocess.Popen(command, **options))
        return self._processes[-1]

    def make_certificate(self, names):
        """Makes `certificate.pem` for `names`, which programs here trust, and its `key.pem`."""
        make_certificate(self.folder, names)

    def start_nginx(self, servers, names):
        """Starts nginx with these `server` blocks and a trusted certificate for `names`."""
        self.make_certificate(names)
        config = self.folder / "nginx.conf"
        config.write_text(NGINX.format(folder=self.folder, servers=servers))
        self.start(system_program("nginx", "nginx"), "-e", "stderr", "-c", config, port=443)
