"""Real agents use skillpack, by the settings that `connect` prints. They get no network but loopback."""

import base64
import json
import random
import re
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tests.interop.models import Model, Use
from tests.interop.npm import install
from tests.interop.verdicts import Verdict, report
from tests.support.host import Host
from tests.support.product import Product, until
from tests.support.trees import skill, write

PACKAGES = (
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.4",
    "@google/gemini-cli@0.72.0",
    "opencode-ai@1.19.5",
)
_KEY = {"SKILLPACK_API_KEY": "the-team-key"}
_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
_DEADLINE = 180
_CUT_OFF = "--cut-off"


class Agent(NamedTuple):
    tool_prefix: str
    command: list
    env: dict
    files: dict


def agents(api):
    """Each is pointed at the scripted model, and allowed skillpack's tools."""
    codex = ["model_provider=scripted", f'model_providers.scripted={{name="scripted",base_url="{api}/v1"}}']
    gemini = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": False}}
    opencode = {"provider": {"anthropic": {"options": {"baseURL": f"{api}/v1"}}}}
    return {
        "claude-code": Agent(
            "mcp__skillpack__",
            ["claude", "--allowedTools=mcp__skillpack", "-p"],
            {"ANTHROPIC_BASE_URL": api, "ANTHROPIC_API_KEY": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
            {},
        ),
        "codex": Agent(
            "mcp__skillpack__",
            ["codex", "exec", "--skip-git-repo-check", *(f"-c{one}" for one in [*codex, "analytics.enabled=false"])],
            {},
            {},
        ),
        "gemini-cli": Agent(
            "mcp_skillpack_",
            ["gemini", "-m", "gemini-2.5-pro", "--yolo", "-p"],
            {"GOOGLE_GEMINI_BASE_URL": api, "GEMINI_API_KEY": "none", "GEMINI_CLI_TRUST_WORKSPACE": "true"},
            {".gemini/settings.json": json.dumps(gemini)},
        ),
        "opencode": Agent(
            "skillpack_",
            ["opencode", "run", "-m", "anthropic/claude-sonnet-4-5"],
            {
                "ANTHROPIC_API_KEY": "none",
                "OPENCODE_CONFIG_CONTENT": json.dumps(opencode),
                "OPENCODE_DISABLE_MODELS_FETCH": "1",
                "OPENCODE_DISABLE_AUTOUPDATE": "1",
            },
            {},
        ),
    }


def files(edition):
    return {
        "invoices/SKILL.md": skill("invoices", f"Body, {edition} edition.", f"Checks invoices, {edition} edition."),
        "invoices/notes.md": f"Notes, {edition} edition.",
    }


def long_texts():
    """What agents might cut: they count bytes, characters or tokens."""
    chance = random.Random(1)
    return {
        "prose.md": "Check the total against the order before you pay it. " * 2000,
        "table.csv": "".join(f'"{chance.random()}","{chance.random()}"\n' for _ in range(2000)),
        "japanese.md": "請求書の合計を注文と照合します。\n" * 2000,
    }


def conversation(prefix, push):
    """Each `yield` is the model's next call, and gives all that the agent then shows the model."""

    def use(tool, **arguments):
        return Use(prefix + tool, arguments)

    seen = yield
    assert "call activate_skill with its name and follow what it returns." in seen, "the instructions were cut short"
    seen = yield use("list_skills", query="check an invoice")
    assert re.search(r"total\W+2", seen), "the search was not shown"
    seen = yield use("activate_skill", name="invoices")
    assert "Body, first edition." in seen, "the skill was not shown"
    version = re.search(r'version=\\+"([0-9a-f]{16})', seen)[1]
    push()
    seen = yield use("activate_skill", name="invoices")
    assert "Body, second edition." in seen, "the push was not served"
    seen = yield use("read_resource", name="invoices", path="notes.md", version=version)
    assert "Notes, first edition." in seen, "the version did not outlast a push"
    seen = yield use("activate_skill", name="invoises")
    assert re.search(r"invoises[^}]+Did you mean", seen), "the error was not shown"
    seen = yield use("read_resource", name="samples", path="pixel.png")
    assert _PIXEL[:20] in seen, "the image was not shown"
    for path, text in long_texts().items():
        before, seen = seen, (yield use("read_resource", name="samples", path=path))
        offsets = re.findall(r"offset=(\d+)", seen)
        assert len(offsets) > before.count("offset="), f"the end of a piece of {path} was cut"
        piece = text.encode()[: int(offsets[-1])].decode()
        assert _letters(piece) in _letters(seen), f"a piece of {path} was cut"


def _letters(text):
    """What is left alike, however often it was written as JSON."""
    return re.sub(r"\\+n|\W", "", text)


def try_agent(name, transport, folder):
    with (
        closing(Host(folder / "host")) as host,
        closing(Host(folder / "api")) as api,
        closing(Product(folder / "home")) as product,
    ):
        samples = {"SKILL.md": skill("samples", description="Sample invoices."), "pixel.png": base64.b64decode(_PIXEL)}
        samples = {f"samples/{path}": content for path, content in (samples | long_texts()).items()}
        repo, agent = host.repo(files=files("first") | samples), agents(api.url)[name]
        source, project = [repo.url, "--poll", "0.2"], write(product.home / "project", agent.files)
        server = product.serve(*source, env=_KEY) if transport == "http" else None
        printed = product.run("connect", name, *(["--url", server.url] if server else source), env=_KEY)
        place = re.search(r"Add this to (\S+)\.$", printed.stderr)[1].replace("~", str(product.home))
        write(project, {place: printed.stdout})

        def push():
            repo.commit(files("second"))
            until(lambda: len(product.json("history", *source)["snapshots"]) == 2)

        model = Model(api, conversation(agent.tool_prefix, push))
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": _DEADLINE}
        run = subprocess.run([*agent.command, "Go."], cwd=project, env=product.env | agent.env | _KEY, **options)
        failures = [model.fault] * bool(model.fault) + [run.stderr[-500:]] * bool(run.returncode)
        return Verdict(f"{name} over {transport}", failures, [])


def main():
    if _CUT_OFF not in sys.argv:
        path = install("agents", *PACKAGES)
        cut_off = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--setenv", "PATH", path]
        return subprocess.call([*cut_off, sys.executable, "-m", __spec__.name, _CUT_OFF, *sys.argv[1:]])
    passed = []
    for name in sys.argv[2:] or agents(""):
        for transport in ("stdio", "http"):
            with tempfile.TemporaryDirectory() as folder:
                passed.append(report(try_agent(name, transport, Path(folder))))
    return passed.count(False)


if __name__ == "__main__":
    sys.exit(main())
