"""Flags, `list`, `show`, `search`, `doctor` and `connect`."""

import json
import subprocess
import tomllib

import pytest

from skillpack.server.clients import CLIENTS
from tests.support.product import COMMAND, StdioSession
from tests.support.trees import Link, skill, skills, write

EMBEDDED = ["markdown-lint", "writing-skills"]


@pytest.fixture
def folder(product):
    return write(product.home / "mixed", {**skills("a"), "commands/go/COMMAND.md": "---\nname: go\n---\nGo."})


@pytest.mark.parametrize(
    ("arguments", "env", "names", "commands"),
    [
        (["--skills-dir", "mixed"], {}, ["a"], ["commit"]),
        ([], {"SKILLS_DIR": "mixed"}, ["a"], ["commit"]),
        (["--commands-dir=mixed/commands"], {}, EMBEDDED, ["go"]),
        (["-skills-dir", "mixed", "-merge-skills"], {}, ["a", *EMBEDDED], ["commit"]),
        (["--merge-skills=false", "--merge-commands", "mixed"], {"SKILLS_DIR": "nowhere"}, ["a"], ["commit", "go"]),
        ([], {"SKILLPACK_SOURCES": " ~/mixed ", "SKILLPACK_MERGE_SKILLS": "1"}, ["a", *EMBEDDED], ["go"]),
    ],
)
def test_flags_and_variables_choose_what_is_served(product, folder, arguments, env, names, commands):
    listing = product.json("list", *arguments, env=env)
    assert [[entry["name"] for entry in listing[kind]] for kind in ("skills", "commands")] == [names, commands]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--trnsport", "stdio"], 2, "Did you mean --transport?"),
        (["--transport", "sse"], 2, "--transport must be http or stdio"),
        (["--poll", "soon"], 2, "--poll must be a duration"),
        (["--addr", "8080"], 2, "--addr must be HOST:PORT"),
        (["--addr"], 2, "expected one argument"),
        (["lst"], 2, "Did you mean list?"),
        (["show"], 2, "show needs a NAME"),
        (["show", "markdown-lnt"], 1, "Did you mean markdown-lint?"),
        (["list", "htps://example.com/x"], 2, "use https://"),
        (["list", "nowhere"], 1, "No such file or directory"),
        (["list", "--config", "nowhere.yaml"], 2, "cannot read the config file"),
        (["list", "--offline", "http://127.0.0.1:1/skills"], 1, "sync once with the network"),
        (["list", "--cache-dir", "/dev/null/cache"], 1, "--cache-dir"),
        (["connect", "cursr"], 2, "Did you mean cursor?"),
        (["export"], 2, "--out DIR"),
        (["export", "--out", ""], 2, "--out must be a path"),
        (["--config", ""], 2, "--config must be a path"),
        (["list", "--addr", ":1"], 2, "which is for serve, connect"),
        (["connect", "cursor", "--url", "skills.example.com"], 2, "--url must be an http(s) address"),
        (["connect", "cursor", "--url", "http://[x"], 2, "--url must be an http(s) address"),
    ],
)
def test_a_mistake_gets_one_line_with_its_cause_and_the_next_step(product, arguments, status, message):
    [line] = product.run(*arguments, status=status).stderr.splitlines()
    assert message in line


def test_a_config_file_given_as_a_source_is_pointed_to_its_flag(product):
    product.config({"sources": ["."]})
    assert "put --config before it" in product.run("skillpack.yaml", status=2).stderr


def test_help_names_the_commands_and_each_commands_flags(product):
    assert "rollback" in product.run("--help").stdout
    assert "--patch" in product.run("diff", "-h").stdout == product.run("help", "diff").stdout
    assert product.run("--version").stdout.startswith("skillpack 0.")


def test_list_search_and_show_give_what_an_agent_would_get(product, folder):
    write(folder, {"skills/tax/SKILL.md": skill("tax", "File it.", "Prepare quarterly returns.")})
    [found] = product.json("search", "help me prepare a return", folder, "--limit", "1")["skills"]
    assert (found["name"], found["source"], found["description"]) == ("tax", "mixed", "Prepare quarterly returns.")
    assert found in product.json("list", folder)["skills"]
    assert product.run("show", "tax", folder).stdout == product.stdio(folder).open().activate("tax") + "\n"
    assert product.run("show", "go", folder).stdout == "Go.\n"


def test_offline_uses_the_cache_and_status_never_fetches(product, host):
    repo = host.repo(files=skills("a"))
    assert product.json("status", repo.url)["snapshot"] is None
    assert host.requests == []
    synced = product.json("sync", repo.url)
    repo.commit(skills("b"))
    host.requests.clear()
    assert product.names(repo.url, "--offline") == product.names(repo.url, "--offline", "--mode", "strict") == ["a"]
    assert product.json("search", "a", repo.url, "--offline")["skills"]
    assert product.json("status", repo.url) == synced
    assert host.requests == []


def test_doctor_gives_file_line_cause_fix_and_cost(product):
    source = write(
        product.home / "repo", {"a, b/SKILL.md": skill("a", "x" * 400 + "\n[b](gone%.md)", "Use when: asked")}
    )
    report = product.json("doctor", "repo")
    found = [(one["code"], one["severity"], one["file"], one["line"]) for one in report["diagnostics"]]
    file = "repo/a, b/SKILL.md"
    assert found == [
        ("name-mismatch", "warning", file, 2),
        ("invalid-yaml", "warning", file, 3),
        ("broken-link", "warning", file, 6),
    ]
    assert report["skills"][0]["tokens"] == {"listed": 5, "activated": 104}
    assert f"{file}:3: warning: the frontmatter is not valid YAML" in (plain := product.run("doctor", "repo").stdout)
    assert "fix: Put the value in double quotes." in plain
    assert "::warning file=repo/a%2C b/SKILL.md,line=6,title=broken-link::the link to 'gone%25.md'" in (
        product.run("doctor", "repo", "--format", "github").stdout
    )
    product.run("doctor", "repo", "--mode", "strict", status=1)
    write(source, {"a, b/passwords": Link("/etc/passwd")})
    assert "link-outside" in product.run("doctor", "repo", status=1).stdout


def settings_of(product, client, *arguments, env=None):
    printed = product.run("connect", client, *arguments, env=env).stdout
    assert "canary" not in printed
    return next(iter((tomllib.loads if client == "codex" else json.loads)(printed).values()))["skillpack"]


@pytest.mark.parametrize("client", CLIENTS)
def test_connect_prints_settings_that_work_from_any_folder(product, folder, client, tmp_path):
    server = settings_of(product, client, "mixed", "--poll", "5m", "--merge-commands")
    command = server["command"] if client == "opencode" else [server["command"], *server["args"]]
    assert command[0] == COMMAND
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    assert StdioSession(product.spawn(*command[1:], cwd=tmp_path, **pipes), "2025-06-18").open().names() == ["a"]


@pytest.mark.parametrize("client", CLIENTS)
def test_connect_names_variables_and_prints_no_secret(product, client):
    env = {"HTTPS_PROXY": "http://u:canary@proxy", "SKILLPACK_API_KEY": "canary"}
    local = json.dumps(settings_of(product, client, "https://me:canary@git.example.com/skills#v1", env=env))
    assert all(
        part in local for part in ("HTTPS_PROXY", "SKILLPACK_SOURCE_TOKEN", '"https://git.example.com/skills#v1"')
    )
    remote = settings_of(product, client, "--url", "https://skills.example.com", env=env)
    if client == "claude-desktop":
        assert remote["args"][-1] == "https://skills.example.com/snapshot.tar.gz"
    else:
        assert remote["httpUrl" if client == "gemini-cli" else "url"] == "https://skills.example.com/mcp"
        assert "SKILLPACK_API_KEY" in json.dumps(remote)


def test_connect_gives_json_when_asked_even_for_a_client_that_reads_toml(product):
    assert product.json("connect", "codex") == tomllib.loads(product.run("connect", "codex").stdout)


@pytest.mark.parametrize("password", ["p@canary canary", "canary canary", "p@canary x canary"])
def test_a_password_that_the_sources_variable_would_split_is_refused_unseen(product, password):
    result = product.run("status", env={"SKILLPACK_SOURCES": f"https://me:{password}@host:8443/org/repo"}, status=2)
    assert "password" in result.stderr
    assert "canary" not in result.stdout + result.stderr
