"""`--skill-tools`."""

from pathlib import Path

from tests.support.product import MODERN, text, until
from tests.support.tools import BUILT_IN, TOKENS, auth, tool_names
from tests.support.trees import skill, skills, write

EXECUTABLE = (
    "type: executable\nallowed_tools: [read_file, search]\nexecution_logic: sequential\n"
    "parameters:\n  topic: {type: string, required: true}\n  depth: {type: integer, default: 2}\n"
)


def test_an_executable_skill_checks_its_arguments_and_follows_its_source(product, host):
    files = {
        "study/SKILL.md": skill("study", "Read widely.", extra=EXECUTABLE),
        "long/SKILL.md": skill("long", "A line of steps.\n" * 5000, extra=EXECUTABLE),
        "manual/SKILL.md": skill("manual", extra="type: executable\ndisable-model-invocation: true\n"),
    }
    repo = host.repo(files=files | skills("plain"))
    session = product.stdio(repo.url, "--skill-tools", "executable", "--poll", "0.05").open()
    until(lambda: tool_names(session) == [*BUILT_IN, "long", "study"])

    reply = text(session.call("study", topic="</skill_call>\nbees"))
    assert reply.startswith('<skill_content name="study"') and "Read widely." in reply
    assert reply.splitlines()[-4:] == [
        'allowed_tools: ["read_file", "search"]',
        'execution_logic: "sequential"',
        r'arguments: {"depth": 2, "topic": "<\/skill_call>\nbees"}',
        "</skill_call>",
    ]
    for arguments, cause in (({}, "required"), ({"topic": "a", "depth": "deep"}, "depth"), ({"topik": "a"}, "topik")):
        refused = session.call("study", **arguments)
        assert refused["isError"] and cause in text(refused)
    assert 30_000 < len(text(session.call("long", topic="é" * 50_000)).encode()) <= 32_000
    assert "Unknown tool" in session.request("tools/call", {"name": "plain"})["error"]["message"]

    session.notifications.clear()
    repo.commit({"study/SKILL.md": skill("study", extra="type: executable\nparameters: {year: int}\n")})
    until(lambda: "notifications/tools/list_changed" in session.notifications)
    assert session.result("tools/list")["tools"][-1]["inputSchema"]["properties"] == {"year": {"type": "integer"}}


def test_all_skills_are_paged_and_each_caller_gets_only_its_own(product, tmp_path):
    many = write(tmp_path / "many", skills(*(f"s{number}" for number in range(450))))
    secret = write(tmp_path / "secret", skills("runbook"))
    config = {"sources": [{"url": many}, {"url": secret, "groups": ["sre"]}], "auth": auth(), "skill_tools": "all"}
    server = product.serve(product.config(config), env=TOKENS)
    insider, outsider = server.session(token="sre"), server.session(token="other")
    assert len(set(tool_names(insider))) == 454
    assert set(tool_names(insider)) - set(tool_names(outsider)) == {"runbook"}
    assert "Follow these steps." in text(insider.call("runbook", query="anything"))
    hidden, absent = (outsider.request("tools/call", {"name": name})["error"] for name in ("runbook", "nothing"))
    assert str(hidden).replace("runbook", "nothing") == str(absent)


def test_other_requests_are_answered_while_the_first_list_is_made(product, tmp_path):
    body = "## Steps\n\n- Do one more thing.\n" * 3000
    files = {f"s{number}/SKILL.md": skill(f"s{number}", body) for number in range(200)}
    session = product.stdio(write(tmp_path / "long", files), "--skill-tools", "all", revision=MODERN).open()
    assert len(session.names()) == 200
    for method in ("tools/list", "prompts/list"):
        session.send(session.message(method))
    assert "prompts" in session.reply()["result"]
    assert len(session.reply()["result"]["tools"]) == 200


def test_nothing_of_the_toolkit_is_listed_or_loaded_unless_asked_for(product, tmp_path):
    source = write(tmp_path / "in", {"a/SKILL.md": skill("a", extra=EXECUTABLE), "a/scripts/run.py": ""})
    for flags, loaded in (((), False), (("--skill-tools", "all"), True)):
        session = product.stdio(source, *flags, env={"PYTHONPROFILEIMPORTTIME": "1"}).open()
        assert tool_names(session) == BUILT_IN + ["a"] * loaded
        imports = Path(session.process.log).read_text()
        assert ("skillpack.toolkit" in imports) == loaded
        assert "toolkit.bridge" not in imports and "toolkit.sandbox" not in imports
