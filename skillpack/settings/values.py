"""Turn typed text into a setting's value, for flags, variables and the config file alike.

Each raises ValueError with what it expected.
"""

import re
from collections.abc import Callable

_SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_DURATION = r"(\d{1,9}(?:\.\d+)?|\.\d+) *(ms|s|m|h|d|$) *"
_LONGEST_DURATION = 36500 * 86400


def duration(text: str) -> float:
    text = text.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION})+", text):
        raise ValueError("a duration such as 0.5, 30s, 5m, 1h or 7d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION, text))
    return min(seconds, _LONGEST_DURATION)


def deadline(text: str) -> float:
    if not (seconds := duration(text)):
        raise ValueError("a duration above zero, such as 120s")
    return min(seconds, 86400)


def size(text: str) -> int:
    match = re.fullmatch(r"(\d[\d_]{0,14}(?:\.\d+)?) *([kmg]?)(?:i?b)?", text.strip().lower())
    if not match or not (count := int(float(match[1].replace("_", "")) * _BYTES[match[2]])):
        raise ValueError("a size above zero, such as 4000, 64KB or 2GB")
    return count


def count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9_]{0,14}", text.strip()):
        raise ValueError("a whole number above zero")
    return int(text.replace("_", ""))


def switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("true", "t", "yes", "on", "1", "false", "f", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "t", "yes", "on", "1")


def one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.strip().lower() not in choices:
            raise ValueError(" or ".join(choices))
        return text.strip().lower()

    return choose


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip(), re.ASCII):
            raise ValueError(expected)
        return text.strip()

    return check


def address(text: str) -> tuple[str, int]:
    """An empty host means every interface."""
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):([0-9]{1,5})", text.strip())
    if not match or int(match[3]) > 65535:
        raise ValueError("HOST:PORT, such as 127.0.0.1:8080, or :8080 for every interface")
    return match[1] or match[2], int(match[3])


def path(text: str) -> str:
    """An unset shell variable must not stand for the default, or for the working directory."""
    if not text.strip():
        raise ValueError("a path, not empty")
    return text


web_address = matching(
    r"(?i)https?://([^\s/?#\[\]]+@)?([^\s/?#@:\[\]]+|\[[0-9a-f:.]+\])(:\d+)?([/?#]\S*)?",
    "an http(s) address, such as https://example.com",
)
mode = one_of("tolerant", "strict")
skill_tools = one_of("executable", "all")
host = matching(r"[\w.-]+(:\d+)?|\[[0-9a-fA-F:]+\](:\d+)?", "a host name, such as skills.example.com")
