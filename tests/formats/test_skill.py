import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.extensions.skills._frontmatter import parse_frontmatter
from mcp.extensions.skills.types import Skill

from skillpack.formats.skill import read_skill
from sources.errors import FileError
from sources.limits import Limits
from tests.support.trees import skill

CLEAN = "---\nname: tax-helper\ndescription: Helps with tax.\n---\nBody.\n"


def parse(text, folder="tax-helper", strict=False):
    data = text if isinstance(text, bytes) else text.encode()
    parsed = read_skill("SKILL.md", data, folder, Limits(), at_root=False, strict=strict)
    fields = parsed.document.fields
    assert repr(parse_frontmatter(parsed.data)) == repr(fields)
    Skill(uri=f"skill://{parsed.name}/SKILL.md", frontmatter=fields, resources="dynamic")
    assert parsed.data[parsed.body_start :].decode() == parsed.document.body
    return parsed


def codes(parsed):
    return [found.code for found in parsed.document.diagnostics]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "  \n"),
        CLEAN.replace(
            "---\nBody", "created: 2026-01-02\nretries: 3\nlegacy: yes\nwhatever: {a: [1, 2.5, ~]}\n---\nBody"
        ),
    ],
)
def test_a_valid_file_is_served_byte_for_byte(text):
    parsed = parse(text)
    assert parsed.data == text.encode()
    assert (parsed.name, parsed.document.fields["description"], codes(parsed)) == ("tax-helper", "Helps with tax.", [])


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("\n\n" + CLEAN, "frontmatter-layout"),
        (CLEAN.replace("\n", "\r"), "frontmatter-layout"),
        (CLEAN.replace("---\nBody", "\nBody"), "frontmatter-layout"),
        (CLEAN.replace("name:", "Name:"), "key-case"),
        (CLEAN.replace("tax-helper", "Tax Helper"), "invalid-name"),
        (CLEAN.replace("tax-helper", "tax_helper"), "invalid-name"),
        (CLEAN.replace("name: tax-helper\n", ""), "missing-name"),
        (CLEAN.replace("name: ", "name:"), "invalid-yaml"),
        (CLEAN.replace(": ", ":\u00a0"), "frontmatter-layout"),
        (CLEAN.replace("Helps with tax.", "\x1b[1mHelps with tax.\x1b[0m\0"), "frontmatter-layout"),
        (CLEAN.replace("name:", "name: other\nname:"), "yaml-not-portable"),
        (CLEAN.replace("name:", "a: &x 1\nb: *x\nname:"), "yaml-not-portable"),
    ],
)
def test_a_file_as_people_type_it_reads_like_a_clean_one(text, code):
    parsed = parse(text)
    assert (parsed.name, parsed.document.fields["description"]) == ("tax-helper", "Helps with tax.")
    assert parsed.document.body.strip() == "Body."
    assert codes(parsed) == [code]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("start", ["# Tax\n\nFirst.\n", "First.\n\n", "# Tax\n- one\n- two\n\n"])
def test_a_rule_in_the_text_does_not_close_frontmatter_that_was_left_open(start, line_end):
    body = f"{start}---\n\nSecond.\n".replace("\n", line_end)
    parsed = parse(CLEAN.replace("---\nBody.\n", "\n").replace("\n", line_end) + body)
    assert (parsed.document.fields["description"], parsed.document.body) == ("Helps with tax.", body)
    assert codes(parsed) == ["frontmatter-layout"]


@pytest.mark.parametrize(
    "header",
    [
        "description: Use when: asked\n\n# A comment\nlicense: MIT\n",
        "description: One.\n\nTwo.\n",
        "description: One.\n# Optional\nlicense: MIT\ncompatibility: Needs: git\n",
        "description: One.\n\nallowed-tools: Read\nmetadata:\n\tteam: tax\n\n",
    ],
)
def test_a_blank_line_or_a_comment_does_not_end_frontmatter_that_is_closed(header):
    assert parse(f"---\nname: tax-helper\n{header}---\nBody.").document.body == "Body."


def test_an_unquoted_colon_is_recovered_and_its_line_named():
    parsed = parse("---\nname: tax-helper\ndescription: Use when: asked\n  twice\ntags: [a, b]\n---\nBody")
    assert parsed.document.fields == {"name": "tax-helper", "description": "Use when: asked twice", "tags": ["a", "b"]}
    assert [(found.code, found.line) for found in parsed.document.diagnostics] == [("invalid-yaml", 3)]


def test_scalars_are_typed_as_yaml_1_2_types_them():
    fields = parse(
        skill("tax-helper", extra="a: no\nb: 2026-01-02\nc: 0o17\nd: 1e3\ne: 010\nf: TRUE\n")
    ).document.fields
    assert [fields[key] for key in "abcdef"] == ["no", "2026-01-02", 15, 1000.0, 10, True]


def test_a_numeric_name_keeps_its_digits():
    assert parse(skill("007"), folder="007").name == "007"


def test_a_valid_name_wins_over_its_folder():
    parsed = parse(CLEAN, folder="other")
    assert (parsed.name, codes(parsed), parsed.data) == ("tax-helper", ["name-mismatch"], CLEAN.encode())


@pytest.mark.parametrize(("folder", "name"), [("Café Menü", "cafe-menu"), ("세금", "tax-helper")])
def test_a_folder_lends_a_name_that_is_safe_in_a_uri(folder, name):
    assert parse(skill("Tax Helper"), folder=folder).name == name


def test_without_frontmatter_the_first_paragraph_describes_the_skill():
    parsed = parse("# Tax\nHelps with\ntax.\n\nMore.\n")
    assert (parsed.document.fields["description"], codes(parsed)) == ("Helps with tax.", ["no-frontmatter"])


def test_a_long_description_is_shortened():
    parsed = parse(skill("tax-helper", description="é" * 1068))
    assert (len(parsed.document.fields["description"]), codes(parsed)) == (1024, ["description-too-long"])


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"", "empty-file"),
        (CLEAN.encode("utf-16"), "not-utf8"),
        (skill("a", description="café").encode("cp1252"), "not-utf8"),
        (skill("a", extra="x: " + "[" * 40 + "]" * 40 + "\n"), "frontmatter-too-large"),
        (skill("a", extra="x: " + "y" * 70_000 + "\n"), "frontmatter-too-large"),
        (
            skill("a", extra="a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))),
            "frontmatter-too-large",
        ),
    ],
    ids=["empty", "utf-16", "cp1252", "deep", "long", "alias bomb"],
)
def test_a_file_that_cannot_be_read_names_the_cause(data, code):
    with pytest.raises(FileError) as caught:
        parse(data)
    assert caught.value.code == code


MARKS = "\n\n\n\r\t :#-[]{}&*!|>'\"\\%@`,?~\x85\u2028\ufeff\x7f\x1b😀"
WORDS = "---;...;name: ;description: ;\n  ;: ;a;1e999;.inf;0x;true;null;<<;!!set ;&a ;*a;\\ud800"
PIECES = st.sampled_from([*MARKS, *WORDS.split(";"), "9" * 40, "k" * 200])


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(st.lists(PIECES | st.text(max_size=3), max_size=25).map("".join), st.sampled_from(["---\n", "", " ---\r\n"]))
def test_whatever_is_served_passes_the_clients_check_and_needs_no_second_repair(header, opening):
    try:
        parsed = parse(f"{opening}{header}\n---\nBody")
    except FileError as error:
        assert error.code in ("not-utf8", "frontmatter-too-large")
    else:
        assert parse(parsed.data).data == parsed.data


@pytest.mark.parametrize("fault", ["name: Tax Helper\ndescription: Helps.", "description: Use when: asked"])
def test_a_repair_changes_no_numbers_digits(fault):
    fields = parse(
        f"---\n{fault}\nversion: 1.10\nmetadata: {{zip: 00501, retries: 3, share: 0.5}}\n---\n"
    ).document.fields
    assert (fields["version"], fields["metadata"]) == ("1.10", {"zip": "00501", "retries": 3, "share": 0.5})
