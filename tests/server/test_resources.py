"""Resources and the Skills extension, under the SDK's own client check."""

import subprocess
import sys
from pathlib import Path

import pytest
from mcp.extensions.skills.client import SkillsClientExtension

from tests.support.product import MODERN, Product, text, until
from tests.support.trees import needs_corpus, skill, skills, write


async def verify_all(client, most_files=None):
    extension = client.extension(SkillsClientExtension)
    listed = (await extension.list_skills()).skills
    for entry in listed:
        for resource in entry.resources[:most_files]:
            await extension.read_file(entry, resource.uri)
    return listed


@pytest.mark.anyio
@pytest.mark.parametrize(("transport", "mode"), [("stdio", "legacy"), ("http", "auto")])
async def test_every_entry_and_file_passes_the_clients_check(product, tmp_path, transport, mode):
    files = {
        **skills(*(f"plain-{number}" for number in range(205))),
        "odd/Broken One/skill.md": "\n---\nname: Broken One\ndescription: Use when: asked\nnull: ~\n---\nBody",
        "odd/Broken One/dir/100% é#?.bin": b"\xff\0",
        "odd/Broken One/c++ (a&b).md": "",
        "bom/SKILL.md": "\ufeff" + skill("bom", extra="empty:\nlist: [1, null]\n").replace("\n", "\r\n"),
        "chat/setup/SKILL.md": skill("setup", "Chat."),
        "mail/setup/SKILL.md": skill("setup", "Mail."),
    }
    async with product.client(transport, write(tmp_path / "source", files), mode=mode) as client:
        listed = await verify_all(client)
        assert len(listed) == 209
        extension = client.extension(SkillsClientExtension)
        assert (await extension.get_skill("skill://_mail/setup/SKILL.md")).skill in listed
        top = (await extension.read_directory("skill://broken-one")).resources
        assert [(one.uri.removeprefix("skill://broken-one/"), one.name, one.mime_type) for one in top] == [
            ("SKILL.md", "broken-one", "text/markdown"),
            ("c++%20(a&b).md", "c++ (a&b).md", "text/markdown"),
            ("dir", "dir", "inode/directory"),
        ]
        [odd] = (await extension.read_directory(top[2].uri)).resources
        assert (odd.name, odd.mime_type) == ("100% é#?.bin", None)
        assert [one.uri for one in (await extension.read_directory("skill://_mail")).resources] == [
            "skill://_mail/setup"
        ]
        first = await client.list_resources()
        assert len(first.resources + (await client.list_resources(cursor=first.next_cursor)).resources) == 209
        [template] = (await client.list_resource_templates()).resource_templates
        assert template.uri_template == "skill://{name}/{+path}"


def test_a_skill_past_the_extensions_limits_is_served_by_the_tools_alone(product, tmp_path):
    files = skills("full", "many", "heavy", under=".")
    files |= {f"{name}/{number}.md": "" for name, count in (("full", 511), ("many", 512)) for number in range(count)}
    files |= {f"heavy/{number}.bin": bytes(4 << 20) for number in range(4)}
    session = product.stdio(source := write(tmp_path / "source", files), revision=MODERN).open()
    assert session.names() == ["full", "heavy", "many"]
    found = product.json("doctor", source)["diagnostics"]
    assert [one["path"].split("/")[0] for one in found if one["code"] == "skill-too-large"] == ["heavy", "many"]
    assert [len(entry["resources"]) for entry in session.result("skills/list")["skills"]] == [512]
    for name in ("many", "heavy"):
        error = session.request("skills/get", {"uri": f"skill://{name}/SKILL.md"})["error"]
        assert error["code"] == -32602 and "activate_skill" in error["message"]
        assert "Follow these steps." in session.activate(name)


def test_a_subscriber_hears_when_its_resource_changes(product, host):
    repo = host.repo(files=skills("alpha", "beta"))
    session = product.stdio(repo.url, "--poll", "0.05", revision=MODERN).open()
    wanted = {"resourceSubscriptions": ["skill://alpha/SKILL.md", "skill://beta/SKILL.md"]}
    session.send(session.message("subscriptions/listen", {"notifications": wanted}))
    until(lambda: session.notifications)
    repo.commit({"skills/alpha/SKILL.md": skill("alpha", "New.")})
    until(lambda: "New." in session.activate("alpha") and session.notifications[1:])
    assert session.notifications[1:] == ["notifications/resources/updated"]


@needs_corpus
def test_every_real_skill_is_served_or_named_by_a_diagnostic(product, corpus):
    repos = sorted(path for path in corpus.iterdir() if path.is_dir())
    report = product.json("doctor", *repos)
    accounted = {(one["source"], f"{one['path']}/SKILL.md".lstrip("/").lower()) for one in report["skills"]}
    reasons = ("duplicate-collapsed", "skipped-folder", "link-dangling")
    accounted |= {(one["source"], one["path"].lower()) for one in report["diagnostics"] if one["code"] in reasons}
    for repo in repos:
        source = repo.name.lower().replace("_", "-")
        for path in repo.rglob("[Ss][Kk][Ii][Ll][Ll].md"):
            assert (source, path.relative_to(repo).as_posix().lower()) in accounted


@needs_corpus
@pytest.mark.anyio
async def test_every_real_skill_passes_the_clients_check(product, corpus):
    async with product.client("stdio", corpus) as client:
        assert len(await verify_all(client, most_files=1)) > 1800


@needs_corpus
@pytest.mark.anyio
async def test_real_repos_are_served_from_git_by_an_installed_wheel(tmp_path, host, corpus):
    uv, environment = [Path(sys.executable).with_name("uv"), "-q"], tmp_path / "venv"
    subprocess.run([*uv, "build", "--wheel", "-o", tmp_path, Path(__file__).parents[2]], check=True)
    subprocess.run([*uv, "venv", "-p", sys.executable, environment], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--compile-bytecode", "-p", environment, *tmp_path.glob("*.whl")], check=True
    )
    product = Product(tmp_path / "home", str(environment / "bin" / "skillpack"))
    assert product.names() == ["markdown-lint", "writing-skills"]
    urls = []
    for name in ("anthropics_skills", "wshobson_agents"):
        repo = host.repo(name)
        repo.git("--work-tree", corpus / name, "add", "-A")
        repo.git("commit", "-qm", "Import")
        urls.append(repo.url)
    try:
        for transport in ("stdio", "http"):
            async with product.client(transport, *urls) as client:
                assert len(await verify_all(client)) == 12 + 181
                assert "<skill_content" in text(await client.call_tool("activate_skill", {"name": "mcp-builder"}))
                assert len((await client.list_prompts()).prompts) > 50
    finally:
        product.close()
