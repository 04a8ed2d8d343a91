"""What a check found."""

import textwrap
from typing import NamedTuple


class Verdict(NamedTuple):
    name: str
    failures: list
    warnings: list


def report(verdict):
    print(f"  {'FAIL' if verdict.failures else 'ok':<4} {verdict.name}", flush=True)
    for failure in verdict.failures:
        print(f"       {failure}")
    for warning in verdict.warnings:
        print(f"       warning: {textwrap.shorten(warning, 160)}")
    return not verdict.failures
