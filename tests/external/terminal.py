"""Running a command on a real pseudo-terminal."""

import fcntl
import os
import pty
import re
import select
import subprocess
import termios

from conftest import wait_for

ESCAPE_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    """One command, with the terminal as its controlling one."""

    def __init__(self, home, line, columns, env):
        self.fd, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        inherited = {k: v for k, v in home.env.items() if k not in ("NO_COLOR", "COLUMNS")}
        self.process = subprocess.Popen(
            [home.binary, *line.split()],
            env=inherited | {"TERM": "xterm"} | env,
            cwd=home.path,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        self.received = b""

    def raw(self):
        """All that the command has written so far."""
        try:
            while select.select([self.fd], [], [], 0)[0] and (more := os.read(self.fd, 65536)):
                self.received += more
        except OSError:  # Linux's way to say that the other end is closed.
            pass
        return self.received.decode(errors="replace")

    def text(self):
        return ESCAPE_CODES.sub("", self.raw())

    def answer(self, prompt, keys):
        wait_for(lambda: prompt in self.text(), prompt, timeout=120)
        os.write(self.fd, keys.encode())

    def finish(self, status):
        wait_for(lambda: self.raw() and self.process.poll() is not None, "the end", timeout=120)
        assert self.process.returncode == status, self.text()
        return self.text()
