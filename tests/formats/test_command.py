import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillpack.errors import UsageError
from skillpack.formats.records import Argument, Command, File
from skillpack.formats.templates import render
from tests.support.trees import Link, skills

DECLARED = """---
name: review
description: Review a change.
arguments:
  - name: change
    description: What to review
    required: true
  - name: focus
---
Review {{change}}.{{#if focus}} Mind {{ focus }}{{#if change}}!{{/if}}{{/if}}{{unknown}}
"""


@pytest.mark.parametrize(
    "text",
    [
        DECLARED,
        "\ufeff\n" + DECLARED.replace("\n", " \r\n"),
        DECLARED.replace("  ", "\xa0 ").replace(": ", ":\xa0"),
        DECLARED.replace("true", "yes").replace("name", "Name"),
    ],
)
def test_a_declared_command_fills_in_its_arguments(read, text):
    command = read({"commands/folder/COMMAND.md": text}).commands["review"]
    assert command.arguments == (Argument("change", "What to review", True), Argument("focus"))
    assert render(command, {"change": "it", "focus": "speed"}).strip() == "Review it. Mind speed!"
    assert render(command, {"change": "{{focus}}", "focus": " "}).strip() == "Review {{focus}}."
    with pytest.raises(UsageError, match="required argument 'change'"):
        render(command, {"focus": "speed"})


@pytest.mark.parametrize("hint", ["[file] [line]", "[file]", "<file>"])
def test_a_plugins_command_changes_nothing_but_its_arguments(read, hint):
    text = f"---\nargument-hint: {hint}\n---\nFix $ARGUMENTS for $5, {{{{x}}}} and !`ls`."
    found = read({"plugins/p/commands/git/fix.md": text})
    command = found.commands["fix"]
    assert command.arguments == (Argument("arguments", hint),)
    assert render(command, {"arguments": r"\1 $ARGUMENTS"}) == r"Fix \1 $ARGUMENTS for $5, {{x}} and !`ls`."
    assert all(one.severity == "info" for one in found.result.diagnostics)


def test_what_a_user_typed_is_not_lost_where_the_text_has_no_place_for_it(read):
    command = read({"commands/go.md": "Go."}).commands["go"]
    assert (render(command, {}), render(command, {"arguments": "left"})) == ("Go.", "Go.\n\nARGUMENTS: left\n")


def test_only_markdown_under_a_commands_folder_is_a_command(read):
    found = read(
        {
            **skills("a"),
            "skills/a/references/commands/doc.md": "A reference.",
            "skills/a/commands/own.md": "Own.",
            "commands/README.md": "About.",
            "commands/review/COMMAND.md": DECLARED,
            "commands/review/notes.md": "Notes.",
            "commands/linked.md": Link("../other/page.md"),
            "chat/commands/setup.md": "Chat.",
            "mail/commands/setup.md": "Mail.",
            ".claude/commands/setup.md": "Chat.",
            "other/page.md": "A page.",
        }
    )
    assert list(found.commands) == ["linked", "own", "review", "setup", "mail/setup"]


def test_a_commands_folder_may_have_any_name(read):
    found = read({"review/COMMAND.md": DECLARED, "go.md": "Go."}, only="commands")
    assert list(found.commands) == ["go", "review"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["{{a}}", "{{#if a}}", "{{#if b}}", "{{/if}}", "{{", "}}", "x"]), max_size=10),
    st.lists(st.sampled_from(["{{a}}", "{{#if b}}", "{{/if}}", "\\1", "$ARGUMENTS"]), min_size=1).map("".join),
)
def test_a_value_is_never_expanded_again(pieces, value):
    command = Command("c", "", "", (), "".join(pieces), False, File("", b"", b"", 0))
    assert render(command, {"a": value}) == render(command, {"a": "\0"}).replace("\0", value)
