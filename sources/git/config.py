"""The few of the user's git settings that say how a host is reached."""

import os

from dulwich.config import StackedConfig, apply_instead_of, env_config

from sources.credentials import scrub
from sources.errors import SourceError
from sources.location import public


class UserConfig:
    def __init__(self) -> None:
        try:
            backends = [env_config(os.environ), *StackedConfig.default_backends()]
        except (OSError, ValueError) as error:
            # A parser's message would quote the line, which may hold a token.
            cause = scrub(str(error)) if isinstance(error, OSError) else "a malformed line"
            raise SourceError(f"cannot read your git settings ({cause}): see what `git config -l` says") from None
        self._config = StackedConfig([backend for backend in backends if backend is not None])

    def rewrite(self, address: str) -> str:
        return apply_instead_of(self._config, address)

    def get(self, section: str, name: str, url: str = "") -> str:
        """The value from the section whose URL matches most closely."""
        scopes = [found for found in self._config.sections() if found[0].lower() == section.encode()]
        for scope in sorted(scopes, key=lambda found: -len(b"".join(found))):
            if len(scope) == 1 or (public(url) + "/").startswith(os.fsdecode(scope[1]).rstrip("/") + "/"):
                try:
                    return os.path.expanduser(os.fsdecode(self._config.get(scope, name.encode())))
                except KeyError:
                    continue
        return ""
