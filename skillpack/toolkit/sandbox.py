"""The bubblewrap command that shows a script its skill, its Python and the system's programs, and nothing else."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from skillpack.errors import UsageError
from skillpack.settings.model import Scripts

SKILL = "/skill"
SCRATCH = "/tmp/scratch"
_SCRATCH_BYTES = 256 << 20
_PROBE_SECONDS = 30
# Not whole prefixes: an application's own files may lie in /usr/src, or beside a virtual environment's.
_PREFIX_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "pyvenv.cfg")
_SYSTEM = ("/usr/share", "/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache", "/etc/localtime")
_NETWORK = ("resolv.conf", "hosts", "nsswitch.conf", "ssl/certs", "ssl/cert.pem", "pki/tls/certs", "pki/ca-trust")
_ISOLATION = "--unshare-all --unshare-user --disable-userns --uid 65534 --gid 65534 --cap-drop ALL --hostname sandbox"
_WHERE = "import json, sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix]))"
_LIMITED = """import os, resource as r, sys
for limit, most in (r.RLIMIT_DATA, int(sys.argv[1])), (r.RLIMIT_FSIZE, int(sys.argv[2])), (r.RLIMIT_CORE, 0):
    r.setrlimit(limit, (most, most))
os.execv(sys.argv[3], sys.argv[3:])"""
_OTHERWISE = "or set `run_scripts: unsandboxed` for a source that you trust"


class Python(NamedTuple):
    executable: str
    prefixes: tuple[str, ...]


@cache
def python(setting: str) -> Python:
    """By default, the one that the server's environment was made from, and so without the server's libraries."""
    command = [setting or os.path.realpath(sys.executable), "-I", "-c", _WHERE]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS)
        executable, *prefixes = json.loads(done.stdout)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        raise UsageError("This source's Python does not run. Its owner must correct `scripts.python`.") from None
    return Python(executable, tuple(dict.fromkeys([*prefixes, *map(os.path.realpath, prefixes)])))


@cache
def command(scripts: Scripts, private: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """What comes before and after the skill's own mount. It has been seen to work, or this refuses."""
    if (bwrap := shutil.which("bwrap")) is None:
        raise UsageError(f"Refusing to run a script with no sandbox. Install bubblewrap on the server, {_OTHERWISE}.")
    interpreter = python(scripts.python)
    before = [bwrap, *_ISOLATION.split(), "--die-with-parent", "--new-session", *["--share-net"] * scripts.network]
    before += ["--proc", "/proc", "--dev", "/dev", "--setenv", "USER", "nobody"]  # There is no /etc/passwd to ask.
    for folder in ("/tmp", "/dev/shm"):
        before += ["--size", str(_SCRATCH_BYTES), "--tmpfs", folder]
    before += ["--dir", SCRATCH, "--chdir", SCRATCH, *_mounts(interpreter, scripts.network, private)]
    after = ["--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--"]
    after += [
        interpreter.executable,
        "-ISc",
        _LIMITED,
        str(scripts.memory),
        str(_SCRATCH_BYTES),
        interpreter.executable,
    ]
    trial = subprocess.run([*before, *after, "-Sc", ""], env={}, stdin=subprocess.DEVNULL, capture_output=True)
    if trial.returncode:
        cause = trial.stderr.decode(errors="replace").strip()[-300:]
        raise UsageError(
            f"Refusing to run a script, as the sandbox does not start ({cause}). "
            f"It needs bubblewrap 0.8 or later and user namespaces. Provide those on the server, {_OTHERWISE}."
        )
    return before, after


def _mounts(interpreter: Python, network: bool, private: Sequence[str]) -> Iterator[str]:
    prefixes = ("/", "/usr", "/usr/local", *interpreter.prefixes)
    wanted = [*(os.path.join(prefix, part) for prefix in prefixes for part in _PREFIX_PARTS), *_SYSTEM]
    if network:
        wanted += [*(f"/etc/{name}" for name in _NETWORK), *(f"{prefix}/ssl" for prefix in interpreter.prefixes)]
    shown = [Path(path) for path in dict.fromkeys(wanted) if os.path.exists(path)]
    for path in shown:
        yield from ("--ro-bind", str(path), str(path))
    for secret in (Path(path).resolve() for path in private if os.path.isdir(path)):
        if not any(Path(prefix).is_relative_to(secret) for prefix in interpreter.prefixes):
            for path in (path for path in shown if path.resolve() in secret.parents):
                yield from ("--size", "4096", "--tmpfs", str(path / secret.relative_to(path.resolve())))
    link = Path(interpreter.executable)
    while link.is_symlink():  # The way to the real program may lead through a folder that is not shown.
        if not any(path in link.parents for path in shown):
            yield from ("--symlink", str(link.resolve()), str(link))
        link = Path(os.path.normpath(link.parent / link.readlink()))
