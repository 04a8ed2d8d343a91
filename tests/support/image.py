"""Follow a Dockerfile with no container engine: a folder stands for the image, and this machine for its base."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.examples import ROOT, output_of

_IMAGE_PATHS = r"(?<![\w/])(?=/(?:src|opt|srv|tmp|var/cache)\b)"
_CHANGES_THE_BASE = ("apt-get ", "useradd ", "pip install ")


def instructions(dockerfile=ROOT / "Dockerfile"):
    lines = dockerfile.read_text().replace("\\\n", "").splitlines()
    return [tuple(line.split(None, 1)) for line in lines if line and not line.startswith("#")]


def setting(keyword):
    """What the project's Dockerfile last says for this keyword."""
    return dict(instructions())[keyword]


def _assignments(text):
    return dict(word.split("=", 1) for word in shlex.split(text))


def container_environment(given, volumes):
    """For the installed command, in place of the image: on a free port, with `volumes` mapped to local folders."""
    environment = _assignments(setting("ENV")) | given
    assert environment["SKILLPACK_ADDR"] == f":{setting('EXPOSE')}"
    cache = volumes[environment["SKILLPACK_CACHE_DIR"]]
    local = {"PATH": os.environ["PATH"], "SKILLPACK_ADDR": ":0", "SKILLPACK_CACHE_DIR": str(cache)}
    return environment | local | {"TMPDIR": str(volumes["/tmp"])}


class Image:
    """Under root, USER is obeyed. Any other user stays who it is."""

    def __init__(self, folder):
        self.root, self._stages = folder / "root", folder
        self.root.mkdir()
        self.user, self.env, self.entrypoint, self.health_check = {}, {}, [], []
        self._stage = ""
        (folder / "bin").mkdir()
        for name, target in (("python3", _python_for_anyone()), ("uv", Path(sys.executable).parent / "uv")):
            (folder / "bin" / name).symlink_to(target)

    def path(self, text):
        return re.sub(_IMAGE_PATHS, str(self.root), text)

    def build(self, context):
        for keyword, text in instructions(context / "Dockerfile"):
            match keyword, self.path(text).split():
                case "FROM", ["skillpack"]:
                    assert self.entrypoint
                case "FROM", words:
                    self._start_stage(words[2] if len(words) > 2 else "")
                case "COPY", [stage, source, target]:
                    within = Path(source).relative_to(self.root)
                    shutil.move(self._stages / stage.removeprefix("--from=") / within, target)
                case "COPY", [".", target]:
                    _copy_context(context, Path(target))
                case "COPY", [source, target]:
                    shutil.copytree(context / source, target)
                case "RUN", _:
                    self._run(text)
                case "ENV", _:
                    self.env |= _assignments(self.path(text).replace("$PATH", self.env["PATH"]))
                case "USER", _:
                    user, group = map(int, text.split(":"))
                    self.user = {} if os.geteuid() else {"user": user, "group": group, "extra_groups": []}
                case "HEALTHCHECK", _:
                    self.health_check = json.loads(text.partition(" CMD ")[2])
                case "ENTRYPOINT", _:
                    self.entrypoint = json.loads(text)
                case _:
                    assert keyword == "EXPOSE"

    def _start_stage(self, name):
        if self._stage:
            self.root.rename(self._stages / self._stage)
        self._stage, self.env = name, {"PATH": f"{self._stages}/bin:/usr/bin:/bin"}
        for folder, mode in (("opt", 0o755), ("tmp", 0o1777)):
            (self.root / folder).mkdir(parents=True)
            (self.root / folder).chmod(mode)

    def _run(self, command):
        if command.startswith(_CHANGES_THE_BASE):
            return
        if os.geteuid():
            command = re.sub(r"-o \d+ -g \d+", "", command)
        # The installer needs this machine's way to a package index.
        environment = (os.environ if self._stage else {"HOME": str(self.root)}) | self.env
        output_of("sh", "-c", self.path(command), env=environment, cwd=self.root, **self.user)


def _copy_context(context, target):
    everything, *kept, caches = [
        line for line in (context / ".dockerignore").read_text().splitlines() if line[0] != "#"
    ]
    assert (everything, caches) == ("*", "**/__pycache__")

    def ignored(folder, names):
        return [name for name in names if f"!{name}" not in kept] if Path(folder) == context else ["__pycache__"]

    shutil.copytree(context, target, ignore=ignored)


def _python_for_anyone():
    """Root's own Python often lies in a home that no other user can enter."""
    stranger = {} if os.geteuid() else {"user": 65534, "group": 65534, "extra_groups": []}
    for python in (os.path.realpath(sys.executable), "/usr/local/bin/python3", "/usr/bin/python3"):
        with suppress(OSError):
            check = [python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
            if subprocess.run(check, cwd="/", **stranger).returncode == 0:
                return python
    return pytest.skip("there is no Python 3.11 that a user other than root can run")
