"""The files in examples/, moved to this machine's paths and ports."""

import base64
import re
import subprocess
from pathlib import Path

from tests.support.product import Server, until

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
KEY, SOURCE_TOKEN = "a-key-for-clients", "a-token-for-the-repo"


def adapted(text, replacements):
    """Each key must occur, so that a test cannot drift away from its example unnoticed."""
    assert not [old for old in replacements if old not in text]
    pattern = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(pattern, lambda match: str(replacements[match[0]]), text)


def variables(text):
    """Of a file with NAME=VALUE lines."""
    return dict(line.split("=", 1) for line in text.splitlines() if line and not line.startswith("#"))


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def private_repo(host, files):
    """At the examples' own path. It lets in only SOURCE_TOKEN."""
    expected = "Basic " + base64.b64encode(f"x-access-token:{SOURCE_TOKEN}".encode()).decode()
    host.intercept = lambda handler: handler.headers["authorization"] != expected and handler.answer(401)
    return host.repo("platform/skills", files)


def start(product, *arguments, env=None, **options):
    """A ready server. Unlike `Product.serve`, it leaves the address to the example."""
    server = Server(product.spawn(*arguments, env=env, **options))
    until(lambda: server.get("/readyz").status_code == 200, "the server to be ready")
    return server
