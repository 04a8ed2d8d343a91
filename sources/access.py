"""A source's own settings for reaching its host."""

from typing import NamedTuple


class Access(NamedTuple):
    """Says where a secret is kept, and never holds one, a proxy's password aside."""

    token_env: str = ""
    token_file: str = ""
    username: str = ""
    ca_file: str = ""
    proxy: str = ""

    def __repr__(self) -> str:
        return "Access(...)"
