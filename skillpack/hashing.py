"""Stable names for values."""

import hashlib


def fingerprint(*parts: object) -> str:
    """The hash of text, bytes, numbers and collections of them, alike on every platform."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()
