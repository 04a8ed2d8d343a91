"""The manual against the product: its commands run, its names are the source's, and its links lead somewhere."""

import ast
import re
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from skillpack.cli.options import COMMANDS, options_of, parse
from skillpack.settings import config, schema
from tests.support.examples import ROOT
from tests.support.product import Server, StdioSession, until
from tests.support.trees import skills, tarball, write

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
TOKENS = {path: MarkdownIt().enable("table").parse(text) for path, text in PAGES.items()}
# The other two pages are about measuring and changing skillpack, with other programs' flags.
USER_PAGES = [path for path in PAGES if path.stem not in ("performance", "architecture")]
SOURCE = {path: path.read_text() for package in ("skillpack", "sources") for path in (ROOT / package).rglob("*.py")}
FLAGS = {name for command in COMMANDS for name in options_of(command)}
OTHER_PROGRAMS_FLAGS = {"host", "port", "verify"}
NOT_CODES = {"allowed-tools", "argument-hint", "disable-model-invocation", "site-packages", "utf-8", "utf-8-sig"}
HYPHENATED = r"[a-z][a-z0-9]*(?:-[a-z0-9]+)+"


def inline(page):
    return [child for token in TOKENS[page] for child in token.children or ()]


def spans(*pages):
    return [token.content for page in pages for token in inline(page) if token.type == "code_inline"]


def blocks(page, *languages):
    return [one.content for one in TOKENS[page] if one.type in ("fence", "code_block") and one.info in languages]


def command_lines(page):
    lines = (line for block in blocks(page, "", "sh") for line in block.splitlines())
    return [line for line in lines if re.match(r"(\w+=(\$\(.*\)|\S+) )*skillpack [^[]", line)]


def first_column(page, header):
    """The code spans under `header`, in every table that starts with it."""
    tables = re.findall(rf"^\| {header} \|.*\n((?:\|.*\n)+)", PAGES[ROOT / "docs" / page], re.MULTILINE)
    return {
        name for table in tables for row in table.splitlines() for name in re.findall("`(.+?)`", row.split(" | ")[0])
    }


@pytest.mark.parametrize("page", [page for page in USER_PAGES if command_lines(page)], ids=lambda page: page.stem)
def test_every_command_line_runs(product, host, page):
    files = skills("a") | skills("a", under="tools/skills")
    repo = host.repo("platform/skills", files)
    repo.git("tag", "v2.1")
    write(
        product.home, {**skills("a"), **skills("a", under="my-skills"), "forecast.md": "# Forecast\n\nLooks ahead.\n"}
    )
    places = {
        r"https://git\.example\.com/platform/skills|github:org/skills": repo.url,
        r"git@git\.example\.com:platform/mono\.git": repo.url,
        r"https://skills\.example\.com/snapshot\.tar\.gz": host.publish("snapshot.tar.gz", tarball(files)),
        r"\b[0-9a-f]{40}\b": repo.git("rev-parse", "HEAD"),
        r"--addr :8080| \[.*\]": "",
        r"\$\(.*\)|…": "a-secret",
        "~": str(product.home),
    }
    if "--config skillpack.yaml" in PAGES[page]:
        flag = product.config({"sources": [repo.url]})
        places[r"\b3fa9\b"] = product.json("sync", flag)["snapshot"][:4]
        repo.commit({"skills/a/notes.md": "More."})
        places[r"\b77c0\b"] = product.json("sync", flag)["snapshot"][:4]
    for line in command_lines(page):
        for placeholder, value in places.items():
            line = re.sub(placeholder, value, line)
        words = shlex.split(line, comments=" # " in line)
        start = words.index("skillpack")
        env = dict(word.split("=", 1) for word in words[:start]) | {"SKILLPACK_ADDR": "127.0.0.1:0"}
        check_that_it_runs(product, words[start + 1 :], env, host)


def check_that_it_runs(product, arguments, env, host):
    command, words, flags = parse(arguments)
    remote = [word for word in words if ":" in word and not word.startswith(host.url)]
    assert not remote, "give this placeholder a stand-in on loopback"
    if flags.get("transport") == "stdio":
        process = product.spawn(*arguments, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert StdioSession(process, "2025-11-25").open().names() == ["a"]
    elif command == "serve":
        server = Server(product.spawn(*arguments, env=env))
        until(lambda: server.get("/readyz").status_code == 200, "the server to be ready")
        assert server.session(token=env.get("SKILLPACK_API_KEY")).names() == ["a"]
    elif flags.get("watch"):
        assert product.spawn(*arguments, stdout=subprocess.PIPE).stdout.readline().startswith(b"1 written")
    else:
        assert product.run(*arguments).stdout


def test_every_config_example_is_read(tmp_path):
    write(tmp_path, {"signers": ""})
    examples = [block for page in USER_PAGES for block in blocks(page, "yaml", "") if re.match(r"\w+:\s", block)]
    assert len(examples) > 5
    for example in examples:
        write(tmp_path, {"skillpack.yaml": example})
        assert config.read_config(str(tmp_path / "skillpack.yaml")).options


def test_the_commands_are_those_documented():
    assert {cell.split()[0] for cell in first_column("commands.md", "Command")} == set(COMMANDS)
    named = {match[1] for span in spans(*PAGES) if (match := re.match(r"skillpack ([a-z]+)( |$)", span))}
    assert named <= set(COMMANDS)


def test_the_flags_are_those_documented():
    ours = [span for span in spans(*USER_PAGES) if re.match("--|skillpack ", span)]
    text = " ".join(ours + [line for page in USER_PAGES for line in command_lines(page)])
    documented = set(re.findall(r"(?<!\w)--([a-z-]*[a-z])(?![a-z-])", text))
    assert documented - OTHER_PROGRAMS_FLAGS == FLAGS | {"help", "version"}


def test_the_variables_are_those_documented():
    def named(texts):
        found = {
            name for text in texts for name in re.findall(r"\b(?:SKILLPACK|OPENROUTER|LAZY_MCP)_(?!TEST_)\w+", text)
        }
        return found - {f"SKILLPACK_{flag.upper().replace('-', '_')}" for flag in FLAGS}

    assert named(PAGES[page] for page in USER_PAGES) == named(SOURCE.values())


def keys_in(shape):
    if isinstance(shape, schema.Fields):
        return set(shape.keys).union(*map(keys_in, shape.keys.values()))
    return keys_in(shape.item) if isinstance(shape, schema.Many | schema.Named) else set()


def test_the_config_keys_are_those_documented():
    shape = config._shape(str)
    assert first_column("commands.md", "Key") == set(shape.keys)
    assert first_column("commands.md", "Key of a source") == set(shape.keys["sources"].item.keys)
    assert first_column("sources.md", "Key") == keys_in(shape.keys["limits"])
    assert first_column("toolkit.md", "Key") <= keys_in(shape.keys["upstreams"])
    examples = " ".join(block for page in USER_PAGES for block in blocks(page, "yaml"))
    assert keys_in(shape) <= {*spans(*USER_PAGES), *re.findall(r"(\w+):", examples)}


def codes_in(path):
    """Codes are passed around as plain text, so every hyphenated word counts in the modules that make them."""
    if re.search(r"\b(Diagnostic|FileError|note)\(", SOURCE[path]):
        yield from re.findall(rf'"({HYPHENATED})"', SOURCE[path])


def test_the_diagnostic_codes_are_those_documented():
    rows = re.findall(r"^\| (?:error|warning|info) \| (.*?) \|", PAGES[ROOT / "docs/skills.md"], re.MULTILINE)
    documented = set(re.findall("`(.+?)`", " ".join(rows)))
    toolkit = " ".join(spans(ROOT / "docs/toolkit.md"))
    documented |= set(re.findall(r"\b(?:parameters?-[a-z]+|example-[a-z]+)\b", toolkit))
    in_source = {code for path in SOURCE for code in codes_in(path)} - NOT_CODES
    assert len(in_source) > 40
    assert in_source <= documented
    everything = "".join(SOURCE.values())
    assert [code for code in documented if f'"{code}"' not in everything] == []


def anchors(page):
    tokens = TOKENS[page]
    headings = (tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading_and_the_readme_lists_every_page():
    broken, listed = [], {ROOT / "README.md"}
    for page in PAGES:
        for target in filter(None, (token.attrGet("href") or token.attrGet("src") for token in inline(page))):
            path, _, anchor = unquote(target).partition("#")
            file = (page.parent / path).resolve() if path else page
            if "://" not in target and not (file.exists() and (not anchor or anchor in anchors(file))):
                broken.append(f"{page.name}: {target}")
            listed |= {file} if page.name == "README.md" else set()
    assert broken == []
    assert set(PAGES) <= listed


def test_every_imported_package_is_declared():
    def normal(name):
        return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", name)[0]).lower()

    imported = set()
    for node in (node for text in SOURCE.values() for node in ast.walk(ast.parse(text))):
        if isinstance(node, ast.Import):
            imported |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            imported.add(node.module.partition(".")[0])
    owners = packages_distributions()
    needed = {normal(owners[name][0]) for name in imported - sys.stdlib_module_names - {"skillpack", "sources"}}
    assert needed <= set(map(normal, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]))
