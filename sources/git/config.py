"""The few of the user's git settings that say how a host is reached."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

from dulwich.config import ConfigFile, env_config, get_win_system_paths, get_xdg_config_home_path

from sources.credentials import scrub
from sources.errors import SourceError
from sources.location import origin


class UserConfig:
    def __init__(self) -> None:
        try:
            self._files = [*_read_files(), *filter(None, [env_config(os.environ)])]
        except (OSError, ValueError, KeyError) as error:
            # A parser's message would quote the line, which may hold a token.
            cause = scrub(str(error)) if isinstance(error, OSError) else "a malformed line or variable"
            raise SourceError(f"cannot read your git settings ({cause}): see what `git config -l` says") from None

    def rewrite(self, address: str) -> str:
        rules = [
            (start, base) for base, start in self._values("url", "insteadOf") if base and address.startswith(start)
        ]
        start, base = max(rules, key=lambda rule: len(rule[0]), default=("", ""))
        return base + address.removeprefix(start)

    def get(self, section: str, name: str, address: str = "") -> str | None:
        """The value from the section whose URL matches most closely, and of equals the last."""
        ranked = [(rank, value) for scope, value in self._values(section, name) if (rank := _closeness(scope, address))]
        return max(reversed(ranked), key=lambda pair: pair[0])[1] if ranked else None

    def _values(self, section: str, name: str) -> Iterator[tuple[str, str]]:
        """Each subsection and value, in the order in which git reads them."""
        for file in self._files:
            for scope in file.sections():
                if scope[0].lower() == section.encode():
                    with suppress(KeyError):
                        for value in file.get_multivar(scope, name):
                            yield os.fsdecode(b"".join(scope[1:])), os.fsdecode(value)


def _read_files() -> Iterator[ConfigFile]:
    """Dulwich's own list fails where the home folder is closed or absent, as a service's often is. Git carries on."""
    system = list(get_win_system_paths()) if sys.platform == "win32" else ["/etc/gitconfig"]
    own = [get_xdg_config_home_path("git", "config"), os.path.expanduser("~/.gitconfig")]
    levels = {"GIT_CONFIG_SYSTEM": system, "GIT_CONFIG_GLOBAL": own}
    if os.environ.get("GIT_CONFIG_NOSYSTEM", "").lower() not in ("", "0", "false", "no", "off"):
        del levels["GIT_CONFIG_SYSTEM"]
    for variable, paths in levels.items():
        for path in [os.environ[variable]] if variable in os.environ else paths:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                yield ConfigFile.from_path(path)


def _closeness(scope: str, address: str) -> tuple[int, int, bool] | None:
    """By git's rules for `http.<url>.*`. Dulwich's know no `*` and no default port."""
    if not scope:
        return 0, 0, False
    try:
        pattern, url = urlsplit(scope), urlsplit(address)
        (scheme, wanted, port), (own_scheme, host, own_port) = origin(pattern), origin(url)
        is_host = all(label in ("*", own) for label, own in zip(wanted.split("."), host.split("."), strict=True))
    except ValueError:
        return None
    is_place = is_host and (scheme, port) == (own_scheme, own_port) and _folder(url).startswith(_folder(pattern))
    if not is_place or pattern.username not in (None, url.username):
        return None
    return len(wanted), len(_folder(pattern)), pattern.username is not None


def _folder(url: SplitResult) -> str:
    return unquote(url.path).removesuffix("/") + "/"
