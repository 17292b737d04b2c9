"""A real sshd on loopback, with keys of its own, that stands for a board."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Board:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}"
        self.uploads = folder / "the board's cache" / "tensorkiln" / "uploads"
        for name in ("bin", "board-bin"):
            (folder / name).mkdir()
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known").write_text(f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        (folder / "ssh_config").write_text(
            f"Host pi\n  HostName 127.0.0.1\n  Port {self.port}\n"
            f"Host *\n  IdentityFile {folder}/user\n  IdentitiesOnly yes\n  IdentityAgent none\n"
            f"  UserKnownHostsFile {folder}/known\n  BatchMode yes\n"
        )
        # ssh finds the user's configuration without looking at HOME.
        write_script(folder / "bin" / "ssh", f'exec {shutil.which("ssh")} -F {folder}/ssh_config "$@"')
        self.before_login("")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
            f"PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nForceCommand {folder}/login\n"
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self._server = subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", folder / "sshd_config", "-E", folder / "log"])
        while "listening" not in ((folder / "log").read_text() if (folder / "log").exists() else ""):
            assert self._server.poll() is None, (folder / "log").read_text()
            time.sleep(0.01)

    def before_login(self, commands):
        write_script(
            self.folder / "login",
            f"echo Welcome; echo $$ $PPID >{self.folder}/session; PATH={self.folder}/board-bin:$PATH\n"
            f"export XDG_CACHE_HOME={shlex.quote(str(self.uploads.parents[1]))}\n"
            f'{commands}\neval "$SSH_ORIGINAL_COMMAND"',
        )

    def replace_command(self, name, text):
        write_script(self.folder / "board-bin" / name, text)

    def session(self):
        """The process numbers of the last login's program, and of the sshd that serves it."""
        return map(int, (self.folder / "session").read_text().split())

    def files(self):
        return {path: path.stat().st_mtime_ns for path in self.uploads.glob("*/*")}

    def stop(self):
        self._server.terminate()
        self._server.wait()
