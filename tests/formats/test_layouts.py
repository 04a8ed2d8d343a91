"""Repos as people lay them out."""

import pytest

from skillpack.formats.catalog import read_tree
from skillpack.formats.reading import Reading
from skillpack.formats.templates import fill_folders
from skillpack.snapshots.store import Store
from sources import objects
from sources.limits import Limits
from sources.tree import FILE, LINK, Entry
from tests.support.reading import Found
from tests.support.trees import Link, skill, skills

DECLARED = "---\nname: {}\ndescription: Does it.\narguments: [target]\n---\nDo {{{{target}}}}."


def test_commands_may_be_called_skill_command_or_test(read):
    found = read(
        {
            **dict.fromkeys(["commands/skill.md", "commands/command.md", "commands/ship.md"], "Top."),
            **dict.fromkeys(["commands/new/command.md", "commands/new/skill.md", "commands/new/agent.md"], "New."),
            "commands/test/unit.md": "Unit.",
            "commands/backups/COMMAND.md": DECLARED.format("backups"),
            "commands/review/command.md": DECLARED.format("review"),
            "commands/review/notes.md": "Notes.",
            "commands/fixtures/fake.md": "Fake.",
            "go/commands/test/COMMAND.md": DECLARED.format("test"),
            "tests/commands/fake.md": "Fake.",
        }
    )
    assert found.skills == {}
    assert {name: command.plain for name, command in found.commands.items()} == {
        **dict.fromkeys(["agent", "command", "new/command", "ship", "skill", "new/skill", "unit"], True),
        **dict.fromkeys(["backups", "review", "test"], False),
    }


def test_a_repo_that_is_one_skill_keeps_its_agents_and_plugins_commands(read):
    found = read(
        {
            "SKILL.md": skill("whole"),
            ".claude/commands/release.md": "Release.",
            "plugin/.claude-plugin/plugin.json": "{}",
            "plugin/commands/ship.md": "Ship.",
            "references/commands/ls.md": "A reference.",
        }
    )
    assert list(found.commands) == ["release", "ship"]


def test_a_part_of_a_commands_folder_holds_commands_and_a_skill_there_is_none(read):
    files = {"commands/git/fix.md": "Fix.", **skills("a", under="commands/git"), "commands/git/a/notes.md": "Notes."}
    for only in ("", "commands"):
        assert list(read(files, path="commands/git", only=only).commands) == ["fix"]


@pytest.mark.parametrize(
    ("original", "other"),
    [("skills", "skills-ja"), ("plugins/p/skills", "i18n/ja"), ("plugins/p/skills", "examples")],
)
def test_a_translation_or_an_example_does_not_take_the_name(read, original, other):
    found = read({f"{original}/a/SKILL.md": skill("a"), f"{other}/a/SKILL.md": skill("a", "Other.")})
    assert found.paths["a"] == f"{original}/a"


def test_the_fullest_copy_stands_for_mirrors_that_lack_some_of_it(read):
    document = skill("a", "See [notes](notes.md) and [the rules](../../RULES.md).")
    found = read(
        {
            **{f"{folder}/a/SKILL.md": document for folder in ("plugins/p/skills", "mirror/skills", ".claude/skills")},
            **{f"{folder}/a/notes.md": "Notes." for folder in ("plugins/p/skills", "mirror/skills", ".claude/skills")},
            "skills/a/SKILL.md": Link("../../plugins/p/skills/a/SKILL.md"),
            "plugins/p/RULES.md": "Rules.",
        }
    )
    assert found.paths == {"a": "plugins/p/skills/a"}


def test_a_qualified_name_is_excluded_from_links_too_and_with_its_rival_gone(read):
    files = {
        "a/SKILL.md": skill("a", "[x](../Mail/skills/setup/key.txt) [y](../Mail/commands/send.md)"),
        "Mail/skills/setup/SKILL.md": skill("setup", "Mail."),
        "Mail/skills/setup/key.txt": "secret",
        "Mail/commands/send.md": "secret",
    }
    exclude = ("mail/setup", "mail/send")
    assert list(read(files, exclude=exclude).skills) == ["a"]
    found = read(files | skills("setup"), exclude=exclude)
    assert (list(found.skills), found.commands, list(found.files("a"))) == (["a", "setup"], {}, ["SKILL.md"])


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("commands/other/COMMAND.md", "---\nname: hush-up\n---\nsecret"),
        ("commands/Hush Up/command.md", "secret"),
        ("commands/Hush Up.md", "secret"),
    ],
)
def test_a_command_that_is_excluded_by_the_name_it_is_served_under_is_out_of_every_links_reach(read, path, content):
    body = f"[x](../{path.replace(' ', '%20')}) [y](../commands/kept/COMMAND.md)"
    files = {"a/SKILL.md": skill("a", body), "a/alias.md": Link(f"../{path}"), path: content, f"a/{path}": content}
    files["commands/kept/COMMAND.md"] = "Kept."
    found = read(files)
    assert "hush-up" in found.commands
    assert {"alias.md", path, f"../{path}"} < set(found.files("a"))
    found = read(files, exclude=("hush-up",))
    assert (list(found.commands), list(found.files("a"))) == (["kept"], ["SKILL.md", "../commands/kept/COMMAND.md"])


def test_a_command_outside_any_commands_folder_is_reported(read):
    files = {"prompts/review/COMMAND.md": "Review.", "commands/ship/COMMAND.md": "Ship.", "a/x/COMMAND.md": "A sample."}
    found = read(files | {"a/SKILL.md": skill("a")})
    assert (list(found.commands), found.codes) == (["ship"], [("stray-command", "prompts/review/COMMAND.md")])


def test_an_excluded_symlink_is_not_followed_for_a_text_that_links_to_it(read):
    files = {"a/SKILL.md": skill("a", "[x](../commands/hush.md)"), "commands/hush.md": Link("../b.md"), "b.md": "B."}
    assert list(read(files).files("a")) == ["SKILL.md", "../commands/hush.md"]
    assert list(read(files, exclude=("hush",)).files("a")) == ["SKILL.md"]


def test_renaming_a_command_to_an_excluded_name_takes_it_from_the_skill_that_links_to_it(read):
    files = {"a/SKILL.md": skill("a", "[x](../commands/x/COMMAND.md)"), "commands/x/COMMAND.md": "Open."}
    for name, count in (("x", 2), ("hush", 1), ("y", 2)):
        memo = read(files, exclude=("hush",)).result.memo
        files["commands/x/COMMAND.md"] = f"---\nname: {name}\n---\nText."
        assert len(read(files, memo=memo, exclude=("hush",)).files("a")) == count


def test_what_is_excluded_is_not_served_by_the_skill_around_it_or_inside_it(read):
    files = {
        "outer/SKILL.md": skill("hush"),
        "outer/shared.md": "Shared.",
        "outer/inner/SKILL.md": skill("inner", "[up](../SKILL.md) [shared](../shared.md)"),
        "outer/inner/commands/hush.md": "secret",
    }
    assert list(read(files, exclude=("hush",)).files("inner")) == ["SKILL.md", "../shared.md"]


def test_a_linked_skill_brings_nothing_that_the_path_or_exclude_leaves_out(read):
    files = {
        "SKILL.md": skill("repo"),
        "private.md": "secret",
        "plugin/all": Link(".."),
        "plugin/whole": Link("../vendor/whole"),
        "vendor/whole/SKILL.md": skill("whole"),
        "vendor/whole/keys/key.txt": "secret",
        "vendor/whole/alias.txt": Link("keys/key.txt"),
        "vendor/whole/aliases": Link("keys"),
    }
    found = read(files, path="plugin", exclude=("/whole/keys/key.txt",))
    assert {name: list(found.files(name)) for name in found.skills} == {"whole": ["SKILL.md"]}


def test_a_linked_folder_past_a_limit_costs_only_that_link(tmp_path):
    store = Store(str(tmp_path), "store", create=True)
    document = Entry(FILE, objects.store(store, objects.BLOB, skill("good").encode()))
    link = Entry(LINK, objects.store(store, objects.BLOB, b"../vendor"))
    deep = good = objects.store_folder(store, {"SKILL.md": document})
    for _ in range(2000):  # Git can hold what no disk or archive does.
        deep = objects.store_folder(store, {"SKILL.md": document, "a": deep, "b": deep})
    served = objects.store_folder(store, {"good": good, "deep": link})
    root = objects.store_folder(store, {"skills": served, "vendor": deep})
    found = Found(store, read_tree(objects.StoredTree(store, root.id, "skills", Limits()), Reading(), store))
    assert (list(found.skills), found.codes) == (["good"], [("link-limit", "deep")])


def test_a_text_that_no_neighbour_serves_at_that_place_comes_with_the_skill(read):
    targets = ["../../tests/t/SKILL.md", "../alias/SKILL.md", "../lower/skill.md"]
    body = " ".join(f"[x]({target})" for target in targets) + " cat ${CLAUDE_PLUGIN_ROOT}/skills/b/notes.md"
    found = read(
        {
            "skills/a/SKILL.md": skill("a", body),
            **skills("b"),
            **skills("t", under="tests"),
            **skills("real", under="elsewhere"),
            "skills/b/notes.md": "Notes.",
            "skills/alias": Link("../elsewhere/real"),
            "skills/lower/skill.md": skill("lower"),
        }
    )
    assert set(found.files("a")) == {"SKILL.md", "../b/notes.md", *targets}


def test_links_that_work_and_placeholders_are_not_called_broken(read):
    files = {
        "p/a/SKILL.md": skill("a", "[b](../b/SKILL.md) [title](URL) `` [x](x.md) `` [gone](../b/gone.md)"),
        "p/a/references/one.md": "[two](references/two.md)",
        "p/a/references/two.md": "",
        "p/b": Link("../vendor/b"),
        **skills("b", under="vendor"),
    }
    [broken] = read(files, path="p").result.diagnostics
    assert "../b/gone.md" in broken.message


def test_naming_many_scripts_of_one_folder_does_not_cost_the_next_folder_its_files(read):
    scripts = {f"bin/{number}.py": "" for number in range(110)}
    body = " ".join(f"${{CLAUDE_PLUGIN_ROOT}}/{path}" for path in [*scripts, "lib/run.py."])
    found = read({"skills/a/SKILL.md": skill("a", body), **scripts, "lib/run.py": "", "lib/helper.py": ""})
    assert "../../lib/helper.py" in found.files("a")


def test_frontmatter_is_found_below_a_licence_notice(read):
    found = read({"x/SKILL.md": "<!--\nCopyright.\n-->\n\n" + skill("Tax Helper", "Body.", "Helps.")})
    served = found.files("x")["SKILL.md"]
    assert served == b'---\nname: "x"\ndescription: "Helps."\n---\n<!--\nCopyright.\n-->\n\nBody.\n'
    assert {one.code: one.line for one in found.result.diagnostics} == {"frontmatter-layout": 1, "invalid-name": 6}


def test_the_folder_variable_may_be_written_as_a_shell_would():
    assert fill_folders("${baseDir}/a {baseDir}/b", "/skill", "skill", ".") == "/skill/a /skill/b"


def test_a_link_may_hold_brackets(read):
    text = "[a](../docs/plan(1).md), ([b](../docs/b.md)) and [c](gone(2).md)"
    found = read({"a/SKILL.md": skill("a", text), "docs/plan(1).md": "Plan.", "docs/b.md": "B."})
    assert list(found.files("a")) == ["SKILL.md", "../docs/b.md", "../docs/plan(1).md"]
    assert found.codes == [("broken-link", "a/SKILL.md")]


def test_an_argument_that_no_tag_can_name_is_reported(read):
    found = read({"commands/a/COMMAND.md": DECLARED.format("a").replace("target", "file name")})
    assert found.codes == [("invalid-arguments", "commands/a/COMMAND.md")]
