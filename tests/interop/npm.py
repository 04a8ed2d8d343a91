"""Install programs from npm, into the virtual environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

_TOOLS = Path(__file__).parents[2] / ".venv" / "interop"
_OLDEST_NODE = 22


def install(name, *arguments):
    """Returns a PATH that has Node and the packages."""
    path = os.environ["PATH"]
    if _node_version(path) < _OLDEST_NODE:
        path = os.pathsep.join([str(_TOOLS / "node" / "bin"), path])
    if _node_version(path) < _OLDEST_NODE:
        _set_up(path, "micromamba", "create", "-yq", "-p", _TOOLS / "node", "-c", "conda-forge", "nodejs>=22")
    options = ("--no-package-lock", "--save-exact", "--prefer-offline", "--no-audit", "--no-fund")
    _set_up(path, "npm", "install", "--loglevel=error", "--prefix", _TOOLS / name, *options, *arguments)
    return os.pathsep.join([str(_TOOLS / name / "node_modules" / ".bin"), path])


def _node_version(path):
    node = shutil.which("node", path=path)
    return int(subprocess.check_output([node, "-p", "parseInt(process.versions.node)"])) if node else 0


def _set_up(path, program, *arguments):
    if not shutil.which(program, path=path):
        sys.exit(f"interop: {program} is missing. Put Node {_OLDEST_NODE} or later, with npm, on PATH.")
    if subprocess.run([program, *arguments], env=os.environ | {"PATH": path}).returncode:
        sys.exit(f"interop: {program} could not install the packages; its own message is above.")
