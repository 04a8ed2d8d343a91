"""`build`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.product import Product, text, until
from tests.support.trees import skill, write

TRICKY = '"""\nraise SystemExit("MARKER") # \\ ${name} {{x}} \'\'\''
SKILLS = {
    "forecast/SKILL.md": Path(__file__).with_name("forecast.md").read_bytes(),
    "import/SKILL.md": skill("import", TRICKY, "MARKER", "allowed-tools: Read Bash(git add:*)\n"),
    "3d-sum/SKILL.md": skill("3d-sum", extra="parameters: {a: int, b: int}\n"),
}
SUM = "def handle(arguments, instructions):\n    return {'sum': arguments['a'] + arguments['b']}\n"


def install(project, environment):
    """From the package registry, into an environment that has no skillpack."""
    uv = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
    for words in (["venv", "--python", sys.executable, environment], ["pip", "install", "-p", environment, project]):
        result = subprocess.run([*uv, *words], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


async def exercise(client, tools):
    listed = (await client.list_tools()).tools
    assert [tool.model_dump(by_alias=True, exclude_none=True) for tool in listed] == tools
    forecast = text(await client.call_tool("forecast", {"city": "Oslo", "days": "2"}))
    assert "Ask the weather service" in forecast
    assert 'arguments: {"days": 2, "margin": 0.5, "hourly": false, "city": "Oslo"}' in forecast
    refused = await client.call_tool("forecast", {})
    assert refused.is_error and "'city' is a required property" in text(refused)
    tricky = text(await client.call_tool("import"))
    assert tricky.startswith(TRICKY) and 'allowed_tools: ["Read", "Bash(git add:*)"]' in tricky
    assert text(await client.call_tool("3d-sum", {"a": 1, "b": 2})) == '{"sum": 3}'


@pytest.mark.anyio
async def test_the_built_server_installs_and_answers_over_both_transports(product, tmp_path):
    source, out = write(tmp_path / "in", SKILLS), tmp_path / "My Tools"
    product.run("build", source, "--out", out)
    tools = product.json("inspect", source)["tools"]
    holders = {path.name for path in out.rglob("*") if path.is_file() and "MARKER" in path.read_text()}
    assert holders == {"tools.json", "skills.json"}
    (out / "handlers/3d-sum.py").write_text(SUM)
    install(out, tmp_path / "env")
    out.rename(tmp_path / "moved")
    command = str(tmp_path / "env/bin/my-tools-mcp")
    async with Client(StdioServerParameters(command=command), mode="legacy") as client:
        await exercise(client, tools)

    built = Product(tmp_path / "built", command)
    try:
        assert "MCP_API_KEY" in built.run("--transport", "http", "--host", "0.0.0.0", status=2).stderr
        server = built.spawn("--transport", "http", "--port", "0", env={"MCP_API_KEY": "key"})
        url = until(lambda: re.search(r"http://127\.0\.0\.1:\d+", server.log.read_text()))[0] + "/mcp"
        assert httpx.post(url, trust_env=False).status_code == 401
        async with (
            httpx2.AsyncClient(headers={"Authorization": "Bearer key"}, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            await exercise(client, tools)
    finally:
        built.close()


def test_a_rebuild_keeps_what_its_owner_has_edited(product, tmp_path):
    source = write(tmp_path / "in", {f"{name}.md": skill(name) for name in ("edited", "edited-gone", "gone", "plain")})
    out = source / "server"
    product.run("build", source, "--out", out)
    edits = {"handlers/edited.py": SUM, "handlers/edited-gone.py": SUM, "pyproject.toml": "# Mine."}
    write(out, edits | {"handlers/gone.py": (out / "handlers/gone.py").read_text().replace("\n", "\r\n")})
    write(
        source, {"gone.md": None, "edited-gone.md": None, "new.md": skill("new"), "edited.md": skill("edited", "New.")}
    )
    report = product.json("build", source, "--out", out, "--transport", "stdio")
    assert {name: (out / name).read_text() for name in report["kept"]} == edits
    assert report["removed"] == ["handlers/gone.py"]
    assert sorted(report["written"]) == ["README.md", "handlers/new.py", "skills.json", "tools.json"]
    assert [tool["name"] for tool in json.loads((out / "tools.json").read_text())["tools"]] == [
        "edited",
        "new",
        "plain",
    ]
    refusal = subprocess.run([sys.executable, out / "server.py", "--transport", "http"], capture_output=True, text=True)
    assert "invalid choice: 'http'" in refusal.stderr


def test_a_build_that_cannot_be_right_writes_nothing(product, tmp_path):
    file = write(tmp_path, {"a.md": "No frontmatter.", "theirs/README.md": "Theirs."}) / "a.md"
    assert "--out" in product.run("build", file, status=2).stderr
    assert "did not write" in product.run("build", file, "--out", tmp_path / "theirs", status=2).stderr
    assert "no-frontmatter" in product.run("build", file, "--out", tmp_path / "out", "--mode=strict", status=1).stderr
    assert os.listdir(tmp_path / "theirs") == ["README.md"] and not (tmp_path / "out").exists()


def test_watch_follows_a_file_and_a_repo(product, host, tmp_path):
    file, out = write(tmp_path / "in", {"a.md": skill("a")}) / "a.md", tmp_path / "out"
    repo = host.repo(files={"b/SKILL.md": skill("b")})
    product.run("sync", repo.url)
    host.fail()
    process = product.spawn(
        "build", file, repo.url, "--out", out, "--watch", "--poll", "0.1", stdout=subprocess.DEVNULL
    )
    until(lambda: "nothing was written" in process.log.read_text())
    host.recover()
    until((out / "tools.json").exists)
    file.write_text(skill("a", description="Edited."))
    until(lambda: "Edited." in (out / "tools.json").read_text())
    repo.commit({"c/SKILL.md": skill("c")})
    until((out / "handlers/c.py").exists)
    process.terminate()
    assert process.wait(30) == 0
