import random

import pytest

from sources.errors import SourceError
from sources.limits import Limits
from tests.support.reading import Shelf
from tests.support.trees import Link, Script, skill, skills

LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def test_skills_are_found_at_any_depth_in_hidden_folders_and_inside_each_other(read):
    found = read(
        {
            "SKILL.md": skill("Not Valid"),
            **skills("deep", under="a/b/c/d"),
            **skills("hidden", under=".claude/skills"),
            "a/b/c/d/deep/inner/skill.md": skill("inner"),
            "test/SKILL.md": skill("test"),
        }
    )
    assert sorted(found.skills) == ["deep", "hidden", "inner", "test", "the-repo"]
    assert list(found.files("inner")) == ["SKILL.md"]
    assert list(found.files("deep")) == ["SKILL.md", "inner/skill.md"]


def test_test_and_vendor_folders_are_skipped_unless_included(read):
    files = {**skills("real"), **skills("fake", under="tests/fixtures"), **skills("dep", under="node_modules/x")}
    found = read(files)
    assert list(found.skills) == ["real"]
    assert [code for code, _ in found.codes] == ["skipped-folder"] * 2
    assert list(read(files, include=("real", "tests/**")).skills) == ["fake", "real"]


def test_one_bad_skill_costs_no_other(read):
    found = read({**skills("good"), "skills/bad/SKILL.md": b"\xff\xfe", "skills/good/big.bin": LFS})
    assert list(found.files("good")) == ["SKILL.md"]
    assert found.codes == [("lfs-pointer", "skills/good/big.bin"), ("not-utf8", "skills/bad/SKILL.md")]


def test_a_tree_with_no_skills_is_empty_with_a_warning(read):
    assert read({"README.md": "Hello"}).codes == [("no-skills", ".")]


def test_mirrors_collapse_and_different_skills_are_qualified(read):
    found = read(
        {
            ".cursor/skills/setup/SKILL.md": skill("setup", "Chat."),
            ".gemini/skills/setup/SKILL.md": Link("../../../chat/skills/setup/SKILL.md"),
            ".claude/skills/setup": Link("../../chat/skills/setup"),
            "docs/ja/skills/setup/SKILL.md": skill("setup", "設定"),
            "aaa/other-folder/SKILL.md": skill("setup", "Misplaced."),
            "chat/skills/setup/SKILL.md": skill("setup", "Chat."),
            "chat/skills/setup/notes.md": "Notes.",
            "mail/skills/setup/SKILL.md": skill("setup", "Mail."),
        }
    )
    assert found.paths == {
        "setup": "chat/skills/setup",
        "mail/setup": "mail/skills/setup",
        "ja/setup": "docs/ja/skills/setup",
        "aaa/setup": "aaa/other-folder",
    }
    assert [path for code, path in found.codes if code == "duplicate-collapsed"] == [
        ".cursor/skills/setup/SKILL.md",
        ".gemini/skills/setup/SKILL.md",
    ]


def test_siblings_whose_slugs_collide_are_both_kept(read):
    assert read({"a_b/SKILL.md": skill("a_b"), "a-b/SKILL.md": skill("a-b")}).paths == {"a-b": "a-b", "a_b/a-b": "a_b"}


@pytest.mark.parametrize(
    ("reading", "served"),
    [
        ({"include": ("billing-*",)}, ["billing-tax"]),
        ({"include": ("plugins/mail",)}, ["send"]),
        ({"include": ("mail/send",)}, ["send"]),
        ({"exclude": ("send",)}, ["billing-tax", "ship"]),
        ({"exclude": ("plugins/**", "ship")}, ["billing-tax"]),
        ({"only": "skills"}, ["billing-tax", "send"]),
    ],
)
def test_include_and_exclude_go_by_name_or_path(read, reading, served):
    found = read(
        {"x/SKILL.md": skill("billing-tax"), "plugins/mail/y/SKILL.md": skill("send"), "commands/ship.md": "Ship."},
        **reading,
    )
    assert [*found.skills, *found.commands] == served


def test_strict_mode_skips_what_breaks_the_specification_but_not_unknown_keys(read):
    files = {
        "fine/SKILL.md": "\ufeff" + skill("fine", "[gone](gone.md)", extra="anything: [1]\n"),
        "moved/SKILL.md": skill("elsewhere"),
        "typed/SKILL.md": skill("typed", extra="metadata: {version: 1}\n"),
    }
    assert list(read(files).skills) == ["elsewhere", "fine", "typed"]
    found = read(files, strict=True)
    assert list(found.skills) == ["fine"]
    assert [path for code, path in found.codes if code == "strict-skipped"] == ["moved/SKILL.md", "typed/SKILL.md"]


def test_secrets_and_git_data_are_never_served_by_any_way(read):
    found = read(
        {
            "a/SKILL.md": skill("a", "[one](../.env) [two](../.git/config)"),
            **dict.fromkeys(["a/.env", "a/.env.production", "a/.git/config", ".env", ".git/config"], "secret"),
            "a/env": Link("../.env"),
            "a/config": Link("../.git/config"),
            "a/.env.example": "KEY=",
        }
    )
    assert list(found.files("a")) == ["SKILL.md", ".env.example"]


def test_linked_files_come_with_the_skill_and_others_do_not(read):
    body = "[guide](../../shared/my%20guide.md#top), `python ../other/run.py`, [other](../other/SKILL.md), [up](../..)"
    found = read(
        {
            "skills/a/SKILL.md": skill("a", body),
            **skills("other"),
            "skills/other/run.py": Script("print()"),
            "shared/my guide.md": "Guide.",
            "shared/unlinked.md": "No.",
        }
    )
    assert list(found.files("a")) == ["SKILL.md", "../../shared/my guide.md", "../other/run.py"]
    assert found.codes == []


def test_broken_links_are_reported_by_line_except_in_code(read):
    body = "[ok](notes.md)\n```\n[example](x.md)\n```\n`[code](y.md)` [web](https://example.com) [bad](gone.md)"
    found = read({"a/SKILL.md": skill("a", body), "a/notes.md": ""})
    assert [(one.code, one.line) for one in found.result.diagnostics] == [("broken-link", 9)]


OUTER = {
    "plugin/a/SKILL.md": skill("a", "[up](../../private/plan.md)"),
    "plugin/a/plan.md": Link("../../private/plan.md"),
    "plugin/a/shared": Link("../../shared"),
    "plugin/whole": Link("../vendor/whole"),
    "plugin/doc/SKILL.md": Link("../../vendor/doc.md"),
    "plugin/thief/SKILL.md": Link("../../private/plan.md"),
    "plugin/everything": Link("../private"),
    "vendor/whole/SKILL.md": skill("whole"),
    "vendor/whole/own.md": "Own.",
    "vendor/whole/stolen.md": Link("../../private/plan.md"),
    "vendor/doc.md": skill("doc"),
    "shared/style.md": "Style.",
    "shared/stolen.md": Link("../private/plan.md"),
    "private/plan.md": "secret",
}


def test_a_link_leaves_the_path_only_for_a_whole_skill_or_a_link_root(read):
    for roots, shared in (((), []), (("shared",), ["shared/style.md"])):
        found = read(OUTER, path="plugin", link_roots=roots)
        files = {name: list(found.files(name)) for name in found.skills}
        assert files == {"a": ["SKILL.md", *shared], "doc": ["SKILL.md"], "whole": ["SKILL.md", "own.md"]}
        assert {"a/plan.md", "thief/SKILL.md", "everything", "whole/stolen.md"} <= {
            path for code, path in found.codes if code == "link-outside"
        }


def test_no_link_reaches_an_excluded_skill_or_file(read):
    found = read(
        {
            "a/SKILL.md": skill("a", "[x](../folder/data.csv) [y](../drafts/y.md) [z](../commands/hush.md)"),
            "a/by-file": Link("../folder/data.csv"),
            "a/by-folder": Link("../folder"),
            "a/nested/SKILL.md": skill("hush"),
            "a/key.pem": "secret",
            "alias": Link("folder"),
            "copy/SKILL.md": Link("../drafts/y.md"),
            "folder/SKILL.md": skill("hush"),
            "folder/data.csv": "secret",
            "drafts/y.md": skill("y"),
            "commands/hush.md": "secret",
        },
        exclude=("hush", "drafts/", "*.pem"),
    )
    assert (list(found.skills), found.commands, list(found.files("a"))) == (["a"], {}, ["SKILL.md"])


def test_loops_and_dangling_links_are_reported(read):
    links = {
        "a/self": Link("."),
        "a/one": Link("two"),
        "a/two": Link("one"),
        "a/gone": Link("x"),
        "a/out": Link("/etc"),
    }
    found = read({"a/SKILL.md": skill("a"), **links, "lost": Link("nowhere")})
    assert list(found.files("a")) == ["SKILL.md"]
    assert {path: code for code, path in found.codes} == {
        **dict.fromkeys(["a/self", "a/one", "a/two"], "link-loop"),
        **dict.fromkeys(["a/gone", "lost"], "link-dangling"),
        "a/out": "link-outside",
    }


def test_links_that_multiply_are_cut_short(read):
    fan = {f"fan/{level}/{way}": Link(f"../{level + 1}") for level in range(9) for way in range(10)}
    files = {**skills("a", "b"), "skills/a/in": Link("../../fan/0"), **fan, "fan/9/leaf": "x"}
    found = read(files)
    assert "link-limit" in dict(found.codes)
    assert list(found.skills) == ["a", "b"]
    with pytest.raises(SourceError, match="file_count"):
        read(files, limits=Limits(file_count=1000))


def test_a_one_file_change_reads_one_skill(tmp_path):
    shelf, files = Shelf(tmp_path), skills(*(f"s{number}" for number in range(50)))
    memo = shelf.read(files).result.memo
    kept, keep = [], shelf.store.keep
    shelf.store.keep = lambda record: (kept.append(record.name), keep(record))
    assert len(shelf.read(files | {"skills/s7/notes.md": "New."}, memo=memo).skills) == 50
    assert kept == ["s7"]


@pytest.mark.parametrize("seed", [*range(9), 103, 104, 117])
def test_an_incremental_read_always_equals_one_from_nothing(tmp_path, seed):
    chance, shelf = random.Random(seed), Shelf(tmp_path)
    folders = [
        "p",
        "p/skills/a",
        "p/skills/b",
        "p/skills/a/c",
        "p/commands",
        "p/commands/x",
        "p/tests/a",
        "p/shared",
        "out",
    ]
    names = [
        "SKILL.md",
        "SKILL.md",
        "SKILL.md",
        "COMMAND.md",
        "skill.md",
        "notes.md",
        "run.py",
        "link",
        ".claude-plugin",
    ]
    reading = chance.choice([{}, {"exclude": ("b", "x/a")}, {"link_roots": ("out",)}, {"include": ("a", "c")}])

    def place():
        return f"{chance.choice(folders)}/{chance.choice(names)}"

    def content(path):
        way = "../" * path.count("/") + chance.choice([place(), chance.choice(folders)])
        text = f"[x]({way}) ${{CLAUDE_PLUGIN_ROOT}}/{place()[2:]} {chance.random()}"
        return chance.choice([Link(way), skill(chance.choice("abc"), text), skill(chance.choice("abc")), Script(text)])

    files, memo, digests = {"p/README": ""}, None, set()
    for _ in range(80):
        if (path := place()) in files and chance.random() < 0.5:
            del files[path]
        else:
            files[path] = content(path)
        grown = shelf.read(files, path="p", memo=memo, **reading).result
        assert grown[:-1] == shelf.read(files, path="p", **reading).result[:-1]
        memo = grown.memo
        digests.add(grown.digest)
    assert len(digests) > 10


@pytest.mark.parametrize(
    ("before", "change"),
    [
        ({"commands/a.md": "../v2/text.md"}, {"commands/a.md": Link("../v2/text.md")}),
        ({"commands": Link("v1/all")}, {"commands": Link("v2/all")}),
    ],
    ids=["a file becomes a link of the same bytes", "a link is turned to a folder that looks the same"],
)
def test_an_incremental_read_follows_a_link_anew(read, before, change):
    files = {"v1/text.md": "Old.", "v2/text.md": "New.", **before}
    files |= dict.fromkeys(["v1/all/a.md", "v2/all/a.md"], Link("../text.md"))
    assert read(files | change, memo=read(files).result.memo).commands["a"].template == "New."
