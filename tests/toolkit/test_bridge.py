"""`upstreams:`, against servers on the SDK."""

import json
import re
import shlex
import sys

import psutil
import pytest

from skillpack.errors import UsageError
from skillpack.settings.config import read_config
from tests.support import upstreams
from tests.support.product import Product, text, until
from tests.support.tools import BUILT_IN, TOKENS, all_tools, auth, tool_names

BRIDGE = ["lazy_mcp_get_tools_in_category", "lazy_mcp_execute_tool"]


def command(kind, **settings):
    return {"command": sys.executable, "args": [upstreams.__file__, kind], **settings}


def browse(session, path):
    result = session.call(BRIDGE[0], path=path)
    return text(result) if result.get("isError") else json.loads(text(result))


def execute(session, path, **arguments):
    return session.call(BRIDGE[1], tool_path=path, arguments=arguments)


def about(session, name):
    return json.loads(text(execute(session, f"{name}.about.me")))


@pytest.fixture
def listen(tmp_path):
    python = Product(tmp_path / "upstream", sys.executable)
    started = []

    def start(transport, port=0):
        started.append(process := python.spawn(upstreams.__file__, "plain", transport, port))
        return process, int(until(lambda: re.search(r"127\.0\.0\.1:(\d+) \(Press", process.log.read_text()))[1])

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_an_upstream_starts_on_first_use_and_again_after_dying(product, tmp_path):
    starts = tmp_path / "starts"
    env = {"STARTS": starts, "TEST_GIVEN": "${TEST_SECRET}-${TEST_UNSET:-x}"}
    entry = command("plain", env=env, exclude=["delete_*"], description="Sums")
    session = product.stdio(product.config({"upstreams": {"calc": entry}}), env={"TEST_SECRET": "s"}).open()
    assert tool_names(session) == BUILT_IN + BRIDGE
    assert browse(session, "") == {"path": "", "children": {"calc": {"overview": "Sums"}}}
    assert not starts.exists()

    tools = browse(session, "calc")["tools"]
    assert (tools["add"]["tool_path"], tools["add"]["inputSchema"]["required"]) == ("calc.add", ["a", "b"])
    assert "delete_all" not in tools
    assert text(execute(session, "calc.delete_all")) == text(execute(session, "calc.x")).replace(".x", ".delete_all")
    assert execute(session, "calc.add", a=1, b=2)["structuredContent"] == {"result": 3}
    assert execute(session, "calc.rich") == upstreams.RICH
    refused = session.request("tools/call", {"name": BRIDGE[1], "arguments": {"tool_path": "calc.refuse"}})
    assert refused["error"] == {"code": 4711, "message": "Not today.", "data": {"retry": False}}
    execute(session, "calc.grow")
    until(lambda: "grown" in browse(session, "calc")["tools"], "the cached list to be dropped")
    first = about(session, "calc")
    assert first["variables"] == {"TEST_GIVEN": "s-x"}
    assert starts.read_text().split() == [str(first["pid"])]

    psutil.Process(first["pid"]).kill()
    until(lambda: not psutil.pid_exists(first["pid"]))
    assert about(session, "calc")["pid"] != first["pid"]
    assert "went away" in text(execute(session, "calc.die"))
    last = about(session, "calc")["pid"]
    assert len(starts.read_text().split()) == 3
    assert session.close() == 0
    assert not psutil.pid_exists(last)


def test_http_upstreams_get_their_headers_and_survive_a_restart(product, listen):
    (process, port), (_, old_port) = listen("streamable-http"), listen("sse")
    servers = {
        "web": {"type": "streamable-http", "url": "${TEST_URL}/mcp", "headers": {"X-Key": "${env:TEST_KEY}"}},
        "old": {"type": "sse", "url": f"http://127.0.0.1:{old_port}/sse", "include": ["add", "hang"], "timeout": 2},
    }
    env = {"TEST_URL": f"http://127.0.0.1:{port}", "TEST_KEY": "hush"}
    session = product.serve(product.config(json.dumps({"mcpServers": servers}, indent="\t")), env=env).session()
    assert about(session, "web")["key"] == "hush"
    assert execute(session, "web.rich")["content"] == upstreams.RICH["content"]
    until(lambda: "add" in browse(session, "old")["tools"])
    assert list(browse(session, "old")["tools"]) == ["add", "hang"]
    assert "within its timeout" in text(execute(session, "old.hang"))
    assert text(execute(session, "old.add", a=1, b=1)) == "2"

    process.kill()
    process.wait()
    process, _ = listen("streamable-http", port)
    assert about(session, "web")["pid"] == process.pid


def test_an_upstream_without_a_handshake_is_reached_too(product):
    session = product.stdio(product.config({"upstreams": {"new": command("modern")}})).open()
    assert text(execute(session, "new.add", a=2, b=2)) == "4"


def test_skills_keep_working_while_upstreams_are_down(product, host):
    host.fail(401)
    servers = {
        "missing": {"command": "./no-such-program"},
        "exits": {"command": sys.executable, "args": ["-c", ""]},
        "silent": {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"], "timeout": 0.3},
        "unset": {"command": "x", "env": {"KEY": "${TEST_UNSET}"}},
        "denied": {"url": f"{host.url}/mcp?key=hush"},
    }
    server = product.serve(product.config({"upstreams": servers}))
    session = server.session()
    causes = ["No such file", "it exited", "within its timeout", "TEST_UNSET is not set", "HTTP 401"]
    replies = [browse(session, name) for name in servers]
    assert [cause in reply for cause, reply in zip(causes, replies, strict=True)] == [True] * 5, replies
    assert "hush" not in server.log() + "".join(replies)
    assert "markdown-lint" in session.names()


def test_an_upstream_is_absent_outside_its_groups_and_stops_when_it_is_removed(product):
    config = {"auth": auth(), "upstreams": {"ops": command("plain", groups=["sre"])}}
    server = product.serve(product.config(config), env=TOKENS)
    insider, outsider = server.session(token="sre"), server.session(token="other")
    pid = about(insider, "ops")["pid"]
    assert tool_names(outsider) == BUILT_IN
    assert "Unknown tool" in outsider.request("tools/call", {"name": BRIDGE[0]})["error"]["message"]

    config["upstreams"]["open"] = command("plain")
    product.config(config)
    until(lambda: tool_names(outsider) == BUILT_IN + BRIDGE)
    assert list(browse(outsider, "")["children"]) == ["open"]
    assert browse(outsider, "ops") == browse(outsider, "zzz").replace("zzz", "ops")
    assert text(execute(outsider, "ops.add")) == text(execute(outsider, "zzz.add")).replace("zzz", "ops")
    assert about(insider, "ops")["pid"] == pid

    product.config({"auth": auth()})
    until(lambda: tool_names(insider) == BUILT_IN)
    until(lambda: not psutil.pid_exists(pid), "the upstream to be stopped")


def test_a_lazy_mcp_keeps_its_own_hierarchy(product):
    env = {"LAZY_MCP_ENABLED": "true", "LAZY_MCP_COMMAND": shlex.join([sys.executable, upstreams.__file__, "lazy"])}
    config = product.config({"upstreams": {"team": command("lazy", exclude=["admin", "code.wipe"])}})
    session = product.stdio(config, env=env).open()
    assert list(browse(session, "")["children"]) == ["code", "admin", "team"]
    assert browse(session, "code")["tools"]["wipe"]["tool_path"] == "code.wipe"
    assert text(execute(session, "code.wipe", x=1)) == "ran code.wipe with {'x': 1}"

    assert list(browse(session, "team")["children"]) == ["code"]
    assert browse(session, "team.code")["tools"] == {"find": {"description": "find", "tool_path": "team.code.find"}}
    assert text(execute(session, "team.code.find")) == "ran code.find with {}"
    for path in ("team.code.wipe", "team.wipe", "team.admin.reset"):
        assert "There is nothing at" in text(execute(session, path))

    for enabled, tools in (("TRUE", BUILT_IN + BRIDGE), ("false", BUILT_IN)):
        assert tool_names(product.stdio(env=env | {"LAZY_MCP_ENABLED": enabled}).open()) == tools
    assert "LAZY_MCP_COMMAND" in product.run("list", env={"LAZY_MCP_ENABLED": "true"}, status=2).stderr


def test_150_tools_stay_out_of_context(product):
    """With `-s`, this prints the figures in docs/toolkit.md."""

    def size(value):
        return len(json.dumps(value, separators=(",", ":")).encode())

    direct = Product(product.home / "direct", sys.executable)
    process = direct.spawn(upstreams.__file__, "many", stdin=-1, stdout=-1)
    session = product.stdio(product.config({"upstreams": {"forge": command("many")}})).open()
    try:
        tools = all_tools(type(session)(process, session.revision).open())
    finally:
        direct.close()
    steps = [browse(session, path) for path in ("", "forge", "forge.close_issue")]
    assert len(tools) == len(steps[1]["tools"]) == 150
    assert steps[2]["tools"]["close_issue"]["inputSchema"] == tools[60]["inputSchema"]
    assert len(browse(session, "forge.close_*")["tools"]) == 15
    listed, bridged, browsed = size(tools), size(all_tools(session)[3:]), sum(map(size, steps))
    print(f"listed directly: {listed} bytes; the bridge's tools: {bridged}; browsing to one schema: {browsed}")
    assert bridged < listed / 50 and bridged + browsed < listed / 4


def test_a_clients_own_file_can_be_pasted_under_upstreams(tmp_path):
    pasted = {
        "a.b/c": {"command": "npx", "args": ["-y", 1], "env": {"A": ""}, "autoApprove": [], "disabled": False},
        "web": {"httpUrl": "https://example.com/mcp", "transportType": "streamableHttp", "excludeTools": ["x"]},
        "off": {"command": "x", "disabled": True},
    }
    (path := tmp_path / "config.yaml").write_text("upstreams: " + json.dumps({"mcpServers": pasted}))
    base = {"base": str(tmp_path)}
    assert read_config(str(path)).options["upstreams"] == {
        "a.b/c": {"type": "stdio", "command": "npx", "args": ("-y", "1"), "env": {"A": ""}, "disabled": False, **base},
        "web": {"type": "http", "url": "https://example.com/mcp", "exclude": ("x",), **base},
    }


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{args: [a]}", "either a command or a url"),
        ("{command: a, url: 'https://example.com'}", "either a command or a url"),
        ("{command: a, type: sse}", "needs a url"),
        ("{command: a, exclude: a, excludeTools: b}", "two names"),
        ("{comand: a}", "Did you mean command"),
    ],
)
def test_a_wrong_upstream_is_refused_with_its_line(tmp_path, entry, cause):
    (path := tmp_path / "config.yaml").write_text(f"upstreams:\n  one: {entry}\n")
    with pytest.raises(UsageError, match=f"config.yaml:2: .*{cause}"):
        read_config(str(path))


def test_exclude_takes_a_path_as_it_is_browsed_and_a_wrong_folder_is_named(product):
    entries = {
        "flat": command("plain", exclude=["flat.delete_*"]),
        "tree": command("lazy", exclude=["tree.admin"]),
        "lost": command("plain", cwd="gone"),
    }
    session = product.stdio(product.config({"upstreams": entries})).open()
    assert "its cwd is not a folder" in browse(session, "lost")
    assert text(execute(session, "flat.add", a=1, b=2)) == "3"
    assert list(browse(session, "tree")["children"]) == ["code"]
    for path in ("flat.delete_all", "tree.admin.reset"):
        assert "There is nothing at" in text(execute(session, path))
