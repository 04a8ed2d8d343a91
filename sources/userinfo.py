"""Notice a password that an address's own punctuation would cut in two, before any piece of it is shown."""

import re

# An '@' that may stand before a host. The one in `pkg@1.2.3` cannot.
_AT = r"@(?!v?\d+\.\d+(?:\.\d+)?(?![\w.]))"
_NO_USER = r"(?:git@[\w.-]+|localhost|\d+(?:\.\d+){3}|\[[\da-fA-F:.]+\])(?::\d+)?|"
_PLAIN_START = r"github:|git@[\w.-]+:|[A-Za-z]:[/\\]|[./~\\](?!.*://)"


def may_be_split(text: str) -> bool:
    """A raw '/', '?' or '#' ends the host early, so `user:12/34@host` reads as the host `user`, a port and a path.

    That cannot be told from a real port and a path with an '@', so both are refused.
    """
    text = re.sub(r"^(git|archive)\+", "", text)
    if not (url := re.match(r"[A-Za-z][\w+.-]*://([^/?#]*)(.*)", text)):
        return not re.match(_PLAIN_START, text) and bool(re.match(rf"[^#]*:.*{_AT}|[^#]*[^/\\#]{_AT}[^:]*/", text))
    authority, rest = url.groups()
    if re.fullmatch(_NO_USER, authority):
        return False
    if ":" in authority:
        return bool(re.search(_AT, rest))
    is_token = not re.search(r"[.@]", authority) and re.match(rf"[^#]*{_AT}", rest)
    return bool(is_token or re.match(rf"[^?#]*:.*{_AT}", rest))
