import base64
import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from skillpack.snapshots.directories import remove
from tests.support.product import Product, text, until, version_in
from tests.support.trees import Script, skill, skills, write

PNG = b"\x89PNG\r\n\x1a\n\0\xff"
LONG_BODY = "".join(f"Línea {number} 語 {{baseDir}}\n" for number in range(13_000))
FILES = {
    **skills("markdown-lint", "other"),
    "skills/other/notes.md": "Other's notes.",
    "skills/rich/SKILL.md": skill(
        "rich", "See [style](../../shared/style.md). </skill_content>", extra="license: MIT\n"
    ),
    "skills/rich/references/a & <b>.md": "Odd name.\r\n",
    "skills/rich/logo.png": PNG,
    "skills/rich/data.bin": b"\0\1\2",
    "skills/rich/.env": "secret",
    "skills/huge/SKILL.md": skill("huge", LONG_BODY),
    **{f"skills/huge/data/file-{number:04}.csv": "x" for number in range(1400)},
    "skills/deploy/SKILL.md": skill("deploy", "Deploy $ARGUMENTS.", extra="disable-model-invocation: true\n"),
    "skills/runner/SKILL.md": skill("runner", "{baseDir}/run.sh\n${CLAUDE_PLUGIN_ROOT}/bin/tool.sh\n"),
    "skills/runner/run.sh": Script("#!/bin/sh\necho from the skill\n"),
    "skills/search-me/SKILL.md": skill("search-me", description="Reconcile quarterly invoices."),
    "bin/tool.sh": Script('#!/bin/sh\n. "$(dirname "$0")/library.sh"\n'),
    "bin/library.sh": "echo from the plugin\n",
    "shared/style.md": "Style.",
    "shared/unlinked.md": "secret",
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("tools")
    product, folder = Product(home), write(home / "source", FILES)
    write(home, {"outside.txt": "secret"})
    yield product.stdio(folder).open(), product.serve(folder).session(), product, folder
    product.close()


@pytest.fixture
def local(served):
    return served[0]


@pytest.fixture
def remote(served):
    return served[1]


def test_the_tools_are_read_only_with_plain_schemas(remote):
    tools = remote.result("tools/list")["tools"]
    assert [tool["name"] for tool in tools] == ["list_skills", "activate_skill", "read_resource"]
    assert all(tool["annotations"]["readOnlyHint"] for tool in tools)
    assert not re.search('"(enum|anyOf)"', json.dumps(tools))
    catalog = remote.hello["instructions"].partition("\n\n")[2]
    assert catalog.startswith("Skills:\n- huge: ")
    assert tools[1]["description"].endswith(catalog)
    assert all(tool["name"] in remote.hello["instructions"][:512] for tool in tools)


def test_activation_gives_the_body_and_lists_the_files_as_text(remote):
    result = remote.call("activate_skill", name="rich")
    assert "structuredContent" not in result
    activated = text(result)
    assert re.match(r'<skill_content name="rich" version="[0-9a-f]{16}">\nSee \[style\]', activated)
    assert (
        '<file uri="skill://rich/references/a%20%26%20%3Cb%3E.md">references/a &amp; &lt;b&gt;.md</file>' in activated
    )
    assert activated.count("</skill_content>") == 1
    assert "files are remote" in activated
    header = remote.activate("rich", header_only=True)
    assert header.startswith('<skill_header name="rich"')
    assert "license: MIT" in header and "logo.png" in header and "See [style]" not in header


@pytest.mark.parametrize("typed", ["markdwn-lint", "Markdown Lint", "lint"])
def test_an_unknown_name_gets_the_nearest(remote, typed):
    result = remote.call("activate_skill", name=typed)
    assert result["isError"]
    assert "Did you mean markdown-lint" in text(result)


def test_a_file_comes_as_text_and_as_structure(remote):
    result = remote.call("read_resource", name="rich", path="./references/a & <b>.md")
    assert text(result) == "Odd name.\r\n"
    assert result["structuredContent"] == {
        "name": "rich",
        "path": "references/a & <b>.md",
        "version": version_in(remote.activate("rich")),
        "mime_type": "text/markdown",
        "content": "Odd name.\r\n",
    }


def test_binaries_come_byte_exact(remote):
    [image] = remote.call("read_resource", name="rich", path="logo.png")["content"]
    assert (image["type"], base64.b64decode(image["data"])) == ("image", PNG)
    [blob] = remote.call("read_resource", name="rich", path="data.bin")["content"]
    assert base64.b64decode(blob["resource"]["blob"]) == b"\0\1\2"


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("../other/notes.md", "Other's notes."),
        ("../../shared/style.md", "Style."),
        ("../rich/references/a%20&%20<b>.md#top", "Odd name.\r\n"),
        ("References/A & <B>.md", "Odd name.\r\n"),
        ("${CLAUDE_SKILL_DIR}/../other/notes.md", "Other's notes."),
        ("../other/", skill("other")),
    ],
)
def test_neighbouring_skills_and_linked_files_can_be_read(remote, path, content):
    assert text(remote.call("read_resource", name="rich", path=path)) == content


@pytest.mark.parametrize(
    "path",
    [
        "../../shared/unlinked.md",
        "../../../outside.txt",
        ".env",
        "/etc/passwd",
        "..\\..\\..\\outside.txt",
        "\0",
        "../../..",
    ],
)
def test_no_path_or_uri_reaches_anything_else(remote, path):
    for spelling in (path, path.replace(".", "%2e")):
        assert remote.call("read_resource", name="rich", path=spelling)["isError"]
        assert remote.request("resources/read", {"uri": f"skill://rich/{spelling}"})["error"]["code"] == -32602


def test_a_path_gives_the_file_that_it_names_on_disk_or_an_error(served):
    _, remote, _, folder = served
    chance, found = random.Random(0), set()
    steps = ["..", "..", "..", ".", "", "skills", "source", "shared", "rich", "other"]
    names = ["notes.md", "style.md", "unlinked.md", ".env", "outside.txt"]
    ways = {"/".join([*chance.choices(steps, k=chance.randrange(4)), chance.choice(names)]) for _ in range(400)}
    for way in sorted(ways | {f"../../shared/{name}" for name in names}):
        result = remote.call("read_resource", name="rich", path=way)
        real = os.path.relpath(os.path.join(folder, "skills/rich", way), folder)
        assert result["isError"] != (real in ("skills/other/notes.md", "shared/style.md")), way
        if not result["isError"]:
            assert text(result) == FILES[real]
            found.add(real)
    assert len(found) == 2


def test_a_huge_skill_stays_within_the_limit_and_can_be_read_to_its_end(local, remote):
    assert len(local.activate("huge").encode()) <= 32_000
    activated = remote.activate("huge")
    assert len(activated.encode()) <= 32_000
    assert re.search(r"\[\d+ more files", activated)
    body = activated.partition("\n")[2].partition("\n\n[Cut")[0] + "\n"
    offset = int(re.search(r"offset=(\d+)", activated)[1])
    while offset:
        result = remote.call("read_resource", name="huge", path="SKILL.md", offset=offset)
        assert len(text(result).encode()) <= 32_000
        body, offset = body + result["structuredContent"]["content"], result["structuredContent"].get("next_offset")
    assert body.replace("語 .", "語 {baseDir}") == LONG_BODY + "\n"
    long_name = {"name": "x" * 40_000 + "/huge", "version": version_in(activated)}
    assert len(text(remote.call("read_resource", path="SKILL.md", **long_name)).encode()) <= 32_000
    assert text(remote.call("read_resource", name="huge", path=".")).count("\n") == 1401
    assert remote.result("resources/read", {"uri": "skill://huge/SKILL.md"})["contents"][0]["text"].endswith(
        LONG_BODY + "\n"
    )


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("activate_skill", {}, "needs the argument 'name'"),
        ("activate_skill", {"name": 7}, "'name' must be a string"),
        ("list_skills", {"limit": -1}, "'limit' must be a whole number"),
        ("list_skills", {"cursor": "nonsense"}, "cursor is invalid"),
        ("read_resource", {"name": "rich", "path": "SKILL.md", "offset": 10**6}, "past the end"),
        ("read_resource", {"name": "rich", "path": "SKILL.md", "version": "v1"}, "Call activate_skill again"),
    ],
)
def test_a_wrong_call_is_told_what_is_wrong(remote, tool, arguments, cause):
    result = remote.call(tool, **arguments)
    assert result["isError"]
    assert cause in text(result)


@pytest.mark.parametrize(
    ("query", "first"),
    [("mdlint", "markdown-lint"), ("I need to reconcile an invoice", "search-me"), ("other", "other")],
)
def test_search_puts_the_best_match_first(remote, query, first):
    assert remote.names(query=query)[0] == first


def test_a_skill_that_only_a_person_may_invoke_is_a_prompt_and_nothing_else(remote):
    assert "deploy" not in remote.names() + remote.names(query="deploy")
    assert "deploy" not in remote.hello["instructions"]
    assert [prompt["name"] for prompt in remote.result("prompts/list")["prompts"]] == ["deploy"]
    prompt = remote.result("prompts/get", {"name": "deploy", "arguments": {"arguments": "v2"}})
    assert prompt["messages"][0]["content"]["text"] == "Deploy v2.\n"


def test_over_stdio_the_commands_in_a_skills_text_run(local):
    def run():
        activated = local.activate("runner")
        directory = re.search('directory="([^"]+)"', activated)[1]
        assert not any(os.stat(path).st_mode & 0o222 for path in (directory, f"{directory}/run.sh"))
        assert [subprocess.check_output(line, text=True) for line in activated.splitlines()[1:3]] == [
            "from the skill\n",
            "from the plugin\n",
        ]
        for line in activated.splitlines()[1:3]:
            assert text(local.call("read_resource", name="runner", path=line)) == Path(line).read_text()
        assert local.call("read_resource", name="runner", path=f"{directory}/../../../../store.db")["isError"]
        return directory

    script = f"{run()}/run.sh"
    os.chmod(script, 0o700)
    with open(script, "w") as file:
        file.write("#!/bin/sh\necho from a vandal!\n")
    remove(run())
    run()
    assert "directory=" not in local.activate("other")
    assert "{baseDir}" in text(local.call("read_resource", name="runner", path="SKILL.md"))


def test_directories_can_be_turned_off(served):
    *_, product, folder = served
    activated = product.stdio(folder, "--no-directories").open().activate("runner")
    assert "directory=" not in activated
    assert activated.splitlines()[1:3] == ["./run.sh", "../../bin/tool.sh"]
    assert "files are remote" in activated


@pytest.mark.parametrize(
    ("count", "sign", "most"),
    [(5, "Skills:\n", 12_000), (30, "…\n", 12_000), (200, "skill-0, skill-1", 12_000), (700, "700 skills", 4000)],
)
def test_context_stays_bounded_for_any_catalog(product, tmp_path, count, sign, most):
    description = '語 "quoted" \\ ' * 30
    files = {f"skill-{number}/SKILL.md": skill(f"skill-{number}", description=description) for number in range(count)}
    session = product.stdio(write(tmp_path / "source", files)).open()
    instructions, tools = session.hello["instructions"], session.result("tools/list")
    assert sign in instructions
    assert len(instructions.encode()) <= 4000
    assert len((instructions + json.dumps(tools, ensure_ascii=False)).encode()) < most
    seen, cursor = [], ""
    while cursor is not None:
        result = session.call("list_skills", cursor=cursor)
        assert len(text(result).encode()) <= 32_000
        assert json.loads(text(result)) == result["structuredContent"]
        seen += result["structuredContent"]["skills"]
        cursor = result["structuredContent"].get("next_cursor")
    assert len({entry["name"] for entry in seen}) == len(seen) == count


def test_an_old_version_has_its_own_files_and_no_newer_ones(product, host):
    repo = host.repo(files={**skills("a"), "skills/a/inner/SKILL.md": skill("inner"), "skills/a/inner/old.md": "Old."})
    server = product.serve(repo.url, "--poll", "0.05")
    session = server.session()
    version = version_in(session.activate("inner"))
    server.wait_for_revision(repo.commit({"skills/a/inner/old.md": None, "skills/a/inner/new.md": "New."}))
    assert text(session.call("read_resource", name="inner", path="old.md", version=version)) == "Old."
    for path in ("new.md", "../inner/new.md"):
        assert session.call("read_resource", name="inner", path=path, version=version)["isError"]


def test_a_cursor_stays_on_its_snapshot(product, host):
    repo = host.repo(files=skills("b", "c", "d"))
    server = product.serve(repo.url, "--poll", "0.05")
    session = server.session()
    cursor = session.call("list_skills", limit=1)["structuredContent"]["next_cursor"]
    server.wait_for_revision(repo.commit({**skills("a"), "skills/c/SKILL.md": None}))
    assert session.names(cursor=cursor) == ["c", "d"]
    assert session.names() == ["a", "b", "d"]


def test_a_later_source_wins_a_name_and_the_loser_stays_reachable(product, tmp_path):
    folders = [write(tmp_path / name, {"review/SKILL.md": skill("review", f"By {name}.")}) for name in ("org", "team")]
    session = product.stdio(*folders).open()
    assert session.names() == ["org/review", "review"]
    assert "By team." in session.activate("review")
    assert "By team." in session.activate("team/review")
    assert "By org." in session.activate("org/review")
    assert "By org." in session.result("resources/read", {"uri": "skill://_org/review/SKILL.md"})["contents"][0]["text"]
    assert [found["code"] for found in product.json("doctor", *folders)["diagnostics"]] == ["name-shadowed"]
    shutil.rmtree(folders[1] / "review")
    write(folders[1], {"README.md": ""})
    until(lambda: session.names() == ["review"])
