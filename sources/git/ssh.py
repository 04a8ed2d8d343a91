"""Reach a repo through the user's own `ssh`, as git would start it."""

import os
import shlex
from urllib.parse import unquote, urlsplit

from dulwich.client import SSHGitClient, parse_rsync_url

from sources.git.config import UserConfig


def client_and_path(address: str, config: UserConfig) -> tuple[SSHGitClient, str]:
    os.environ["SSH_ASKPASS_REQUIRE"] = "never"  # BatchMode does not reach the ssh that a ProxyJump starts.
    command = f"{_command(config)} -o BatchMode=yes"
    if address.startswith("ssh://"):
        url = urlsplit(address)
        user = unquote(url.username or "")
        return SSHGitClient(url.hostname or "", url.port, user, ssh_command=command), unquote(url.path)
    name, host, path = parse_rsync_url(address)
    return SSHGitClient(host, username=name, ssh_command=command), path


def _command(config: UserConfig) -> str:
    if line := os.environ.get("GIT_SSH_COMMAND") or config.get("core", "sshCommand"):
        # Git gives this line to a shell, so people write `~` and variables in it. Dulwich only splits it.
        return shlex.join(["/bin/sh", "-c", f'{line} "$@"', "ssh"]) if os.name == "posix" else line
    return shlex.quote(os.environ.get("GIT_SSH") or "ssh")
