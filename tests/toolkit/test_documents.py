"""`parse` and `inspect`."""

import json
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from skillpack.toolkit import documents, kinds, schemas, semantic
from skillpack.toolkit.documents import Declaration
from tests.support.trees import skill, write

FORECAST = Path(__file__).with_name("forecast.md").read_text(encoding="utf-8")
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "The place, such as Zürich"},
        "days": {"type": "integer", "default": 3, "description": "How far ahead to look"},
        "margin": {"type": "number", "default": 0.5, "description": "Degrees of tolerance"},
        "hourly": {"type": "boolean", "default": False, "description": "Give every hour"},
        "fields": {"type": "array", "items": {"type": "string"}, "description": "What to report"},
    },
    "required": ["city"],
    "additionalProperties": False,
}
HEAD = "| Name | Type | Required | Default | Description |\n|-|-|-|-|-|\n"


def declare(body="", **fields):
    declaration = Declaration("tool", "tool.md", {"description": "Does it.", **fields}, body)
    documents.judge(declaration, strict=False)
    return declaration


def schema(declaration):
    return schemas.tool(declaration)["inputSchema"]


def codes(result):
    return [(one["code"], one["severity"]) for one in result["diagnostics"]]


def test_a_file_a_loose_folder_and_a_git_source_declare_the_same(product, host, tmp_path):
    saved_on_windows = "\ufeff" + FORECAST.replace("\n", "  \r\n")
    loose = write(tmp_path / "loose", {"a/any.md": saved_on_windows, "README.md": "# About", "notes.txt": "no"})
    repo = host.repo(files={"skills/forecast/SKILL.md": FORECAST, "skills/forecast/references/x.md": "# X"})
    for place in (loose / "a/any.md", loose, repo.url):
        found = product.json("inspect", place, "--mode", "strict")
        description = "Look up the weather forecast for a place."
        assert found["tools"] == [{"name": "forecast", "description": description, "inputSchema": SCHEMA}]
        (result,) = found["results"]
        assert (result["frontmatter"]["version"], result["frontmatter"]["tags"]) == ("1.10", ["weather", "travel"])
        assert result["parameters"][1] == {"name": "days", "required": False, **SCHEMA["properties"]["days"]}
        assert result["examples"] == [{"title": "", "input": '{"city": "Oslo"}', "output": "Cold and clear."}]
        assert (result["triggers"], result["diagnostics"]) == (["will it rain", "umbrella advice"], [])
    assert json.loads(product.run("parse", repo.url, "--format", "json").stdout) == {"results": [result]}


def test_strict_fails_on_the_gaps_that_tolerant_warns_of(product, tmp_path):
    body = f"## Parameters\n{HEAD}| a | thing | perhaps | | |\n| b | int | no | 1,000 | B |\n## Examples\n**Input:** x"
    folder = write(tmp_path / "in", {"gappy/SKILL.md": skill("gappy", body)})
    wanted = ["parameter-type", "parameter-required", "parameter-description", "parameter-default"]
    (result,) = product.json("parse", folder)["results"]
    assert codes(result) == [(code, "warning") for code in (*wanted, "example-incomplete")]
    assert [one["line"] for one in result["diagnostics"]] == [8, 8, 8, 9, 11]
    strict = product.run("parse", folder, "--mode", "strict", status=1)
    assert {severity for _, severity in codes(json.loads(strict.stdout)["results"][0])} == {"error"}
    assert "gappy/SKILL.md:8: error: a has the unknown type 'thing'" in strict.stderr


def test_nothing_in_a_folder_is_dropped_in_silence(product, tmp_path):
    files = {
        "one/SKILL.md": skill("one"),
        "broken/SKILL.md": b"\xff\xfe",
        "manual/SKILL.md": skill("manual", extra="disable-model-invocation: true\n"),
        "loose.md": skill("one"),
        "notes.md": "Not a skill.",
    }
    found = product.json("inspect", write(tmp_path / "in", files), status=1)
    assert [tool["name"] for tool in found["tools"]] == ["one", "one-2"]
    assert {result["name"]: codes(result) for result in found["results"]} == {
        "one": [],
        "manual": [],
        "broken": [("not-utf8", "error")],
        "one-2": [("name-shadowed", "warning")],
    }


def test_a_wrong_input_names_its_cause(product, tmp_path):
    assert "parse needs" in product.run("parse", status=2).stderr
    assert "No such file" in product.run("parse", "gone.md", status=1).stderr
    assert "found no skill" in product.run("parse", write(tmp_path / "in", {"a.txt": "a"}), status=1).stderr


def test_search_finds_a_skill_by_its_triggers(product, tmp_path):
    files = {
        "zeta/SKILL.md": skill("zeta", "Steps.\n\n## Triggers\n\n- umbrella advice"),
        "alpha/SKILL.md": skill("alpha", "Steps.\n\n## Notes\n\n- umbrella advice"),
    }
    found = product.json("search", "umbrella advice", write(tmp_path / "in", files))
    assert [one["name"] for one in found["skills"]] == ["zeta", "alpha"]


@pytest.mark.parametrize(
    "table",
    [
        HEAD + "| `city` | `string` | **Yes** | - | Where |\n| **days** | Int | No | `3` | Span |",
        HEAD + "| city | str | \u2705 | \u2014 | Where\n\n| days | integer | | 3 | Span | |",
        HEAD + "| **Place** | | | | |\n| city | text | \u2714\ufe0f | N/A | Where |\n"
        "|||||\n| days | int | \u274c | 3.0 | Span |",
        "PARAMETER | DESCRIPTION | Default value | Required? | Data type\n:-- | --: | - | - | -\n"
        "city | Where | | TRUE | string\ndays | Span | 3 | false | integer (1-10)",
        "| **Name** | **Type** | Optional | Default | Notes |\n"
        "| city | string | no | | Where |\n| days | int | yes | 3 | Span |",
        "Name\tType\tRequired\tDefault\tDescription\ncity\tstring\ty\t\tWhere\ndays\tint\tn\t3\tSpan",
        "| Name | Type | Default | Description |\n|-|-|-|-|\n| city* | string | | Where |\n| --days | int | 3 | Span |",
        "| Name | Type | Default | Description |\n|-|-|-|-|\n| city | string | | Where |\n"
        "| days (optional) | int | 3 | Span |",
        "### Required\n| Name | Type | Description |\n|-|-|-|\n| city | string | Where |\n\n"
        "### Optional\n| Name | Type | Default | Description |\n|-|-|-|-|\n| days | int | 3 | Span |",
        f"```\n# not a heading\n{HEAD}| x | int | no | | X |\n```\n<!--\n| y | int |\n-->\n"
        f"{HEAD}| city | string | required | | Where |\n| days | int | optional | 3 | Span |\n"
        f"## Output\n{HEAD}| z | int |",
    ],
)
def test_tables_are_read_as_people_type_them(table):
    declaration = declare(f"## 2. parameters:\n\n{table}\n")
    days = {"type": "integer", "default": 3, "description": "Span"}
    assert schema(declaration)["properties"] == {"city": {"type": "string", "description": "Where"}, "days": days}
    assert (schema(declaration)["required"], declaration.diagnostics) == (["city"], [])


def test_pipes_and_header_words_within_a_row_stay_in_their_cell():
    rows = [
        "| name | string | required | | Description |",
        "| id | string | int | yes | | a | b |",
        r'| unit | "c" \| "f" | no | "c" | One of `c|f` |',
    ]
    assert schema(declare("Parameters\n---\n" + HEAD + "\n".join(rows)))["properties"] == {
        "name": {"type": "string", "description": "Description"},
        "id": {"anyOf": [{"type": "string"}, {"type": "integer"}], "description": "a | b"},
        "unit": {"type": "string", "enum": ["c", "f"], "default": "c", "description": "One of `c|f`"},
    }


def test_the_parameters_of_an_api_reference_are_not_the_skills():
    table = f"### Parameters\n{HEAD}| id | int | yes | | Which |\n"
    assert declare(f"## GET\n{table}## PUT\n{table}").parameters == []


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("List[int]", {"type": "array", "items": {"type": "integer"}}),
        ("array of strings", {"type": "array", "items": {"type": "string"}}),
        ("Array<number[]>", {"type": "array", "items": {"type": "array", "items": {"type": "number"}}}),
        ("Optional[str]", {"type": "string"}),
        ("float | None", {"type": "number"}),
        ("Dict[str, Any]", {"type": "object"}),
        ("enum(json, text)", {"type": "string", "enum": ["json", "text"]}),
        ("1 | 2", {"type": "integer", "enum": [1, 2]}),
        ("json | text", {"type": "string", "enum": ["json", "text"]}),
        ("any", {}),
        ("Widget", None),
        ("Widget | string", None),
    ],
)
def test_types_are_read_in_the_usual_notations(typed, wanted):
    assert kinds.schema_of(typed) == wanted


@pytest.mark.parametrize(
    "value",
    [
        {"city": "string (required)", "days": "int"},
        {"city": {"type": "string", "required": True}, "days": {"type": "integer"}},
        [{"name": "city", "type": "string", "required": True}, {"days": "integer"}],
        {
            "type": "object",
            "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
            "required": ["city"],
        },
    ],
)
def test_frontmatter_declares_parameters_too(value):
    declaration = declare(parameters=value)
    assert schema(declaration)["properties"] == {"city": {"type": "string"}, "days": {"type": "integer"}}
    assert (schema(declaration)["required"], declaration.diagnostics) == (["city"], [])


def test_examples_keep_their_titles_and_their_code():
    body = "## Examples\n### Short\n- **Input**: a\n- **Output**: b\n"
    body += "### Long\n**input:**\n```md\n## x\n**Output:** no\n```\n"
    assert documents.report(declare(f"{body}\n**Output:**\nc\nd\n"))["examples"] == [
        {"title": "Short", "input": "a", "output": "b"},
        {"title": "Long", "input": "## x\n**Output:** no", "output": "c\nd"},
    ]


def test_tool_names_suit_every_client_and_never_collide():
    names = ["pdf", "org/pdf", "a.b/pdf", "a-b/pdf", "A-b/pdf", "list/skills", f"one/{'x' * 64}", f"one/{'x' * 63}"]
    tools = [schemas.tool_name(name) for name in names]
    assert tools[:2] == ["pdf", "org__pdf"]
    assert len({*tools, "list_skills"}) == len(names) + 1
    assert all(len(tool) <= 64 and tool.replace("-", "_").isidentifier() for tool in tools)


PIECES = [
    "a",
    "int",
    "list",
    "[",
    "]",
    "[]",
    "|",
    "\\|",
    "`",
    '"',
    ",",
    "enum",
    "(",
    ")",
    "1",
    "NaN",
    "1e999",
    " ",
    "any",
]
CELL = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
VALUE = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | CELL,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "name", "type", "default", "enum", "items"]), inner, max_size=4)
    ),
)


@settings(deadline=None, max_examples=200, derandomize=True, database=None)
@example([], {"a": {"default": [None], "enum": [False]}})
@given(st.lists(st.tuples(CELL, CELL), max_size=4), VALUE)
def test_any_document_gives_a_valid_schema_whose_defaults_fit(rows, value):
    table = "".join(f"| p{index} | {typed} | no | {default} | x |\n" for index, (typed, default) in enumerate(rows))
    declaration = declare(f"## Parameters\n{HEAD}{table}", parameters=value)
    semantic.fill_all([declaration], None)
    found = json.loads(json.dumps(schema(declaration), allow_nan=False))
    Draft202012Validator.check_schema(found)
    for one in found["properties"].values():
        assert "default" not in one or Draft202012Validator(one).is_valid(one["default"])


def test_loose_files_are_chosen_as_skills_are(product, tmp_path):
    names = ["open", "secret", "drafts/draft", "private/diary", "todo", "tests/sample", "env/site-packages/x/guide"]
    files = {f"{name}.md": skill(name.rpartition("/")[2]) for name in names}
    loose = write(tmp_path / "loose", files | {".gitignore": "private/\ntodo.md\n"})
    beside = write(tmp_path / "beside", {"a/SKILL.md": skill("a"), "docs/notes.md": "Notes.", "top.md": skill("top")})
    for source, wanted in (
        ({"url": loose, "exclude": ["secret", "drafts/"]}, ["open"]),
        ({"url": loose, "include": ["open", "tests"]}, ["open", "sample"]),
        ({"url": beside, "exclude": ["a"]}, ["top"]),
    ):
        found = product.json("inspect", product.config({"sources": [source]}))
        assert [tool["name"] for tool in found["tools"]] == wanted


def test_a_version_stays_as_typed_and_a_file_may_have_a_colon(product, tmp_path):
    files = {
        "a/SKILL.md": skill("a", extra="metadata:\n  version: 1.10\n"),
        "b/SKILL.md": skill("b", extra="api-version: 10.0\nversion: 010\nmetadata: {version: 10}\n"),
        "at 10:30.md": skill("c", extra="metadata: {version: 2.20}\n"),
    }
    folder = write(tmp_path / "in", files)
    for places in ([folder], [folder / name for name in files]):
        versions = [one["frontmatter"]["version"] for one in product.json("parse", *places)["results"]]
        assert versions == ["1.10", "010", "2.20"]


def test_prose_in_a_description_does_not_make_a_parameter_required():
    rows = "| a | string | | | A token, required for private repos |\n| b | string | | | A name, required. |"
    assert schema(declare(f"## Parameters\n{HEAD}{rows}"))["required"] == ["b"]


@pytest.mark.parametrize(
    ("typed", "allowed", "wanted"),
    [
        ("string", "none, gzip", {"enum": ["none", "gzip"]}),
        ("string", "`x` or `y z`", {"enum": ["x", "y z"]}),
        ("string", "json / text", {"enum": ["json", "text"]}),
        ("string", "image/png, image/gif", {"enum": ["image/png", "image/gif"]}),
        ("string", '",", ";"', {"enum": [",", ";"]}),
        ("string", "`only`", {"enum": ["only"]}),
        ("string", "any", {}),
        ("string", "N/A", {}),
        ("string", "Any valid URL", {}),
        ("string", "en, de, etc.", {}),
        ("int", "0, 5-10", {"type": "integer"}),
        ("string[]", "x, y", {"type": "array", "items": {"type": "string", "enum": ["x", "y"]}}),
        (r"none \| gzip \| zstd", "", {"enum": ["none", "gzip", "zstd"]}),
        (r"fast \| slow \| None", "", {"enum": ["fast", "slow"]}),
        ("enum(image/png, image/gif)", "", {"enum": ["image/png", "image/gif"]}),
        ("enum(to do, done)", "", {"enum": ["to do", "done"]}),
        ("enum (see below)", "", {}),
        ("N/A", "", {}),
    ],
)
def test_a_schema_allows_every_value_that_its_author_does(typed, allowed, wanted):
    declaration = declare(f"## Parameters\n| Name | Type | Allowed values |\n|-|-|-|\n| a | {typed} | {allowed} |")
    assert schema(declaration)["properties"]["a"] == {"type": "string"} | wanted


def test_a_default_is_kept_as_typed_or_reported():
    python = {"type": "string", "default": 3.10, "enum": [3.9, 3.10]}
    declaration = declare(f"## Parameters\n{HEAD}| glob | string | no | `*` | G |", parameters={"python": python})
    assert [one.schema().get("default") for one in declaration.parameters] == [None, "*"]
    assert [one.code for one in declaration.diagnostics] == ["parameter-default"]
    assert schema(declaration)["properties"]["python"] == {"type": "string"}


def test_a_listed_parameter_may_be_named_like_a_type():
    listed = [{"name": "url"}, {"name": "path"}, {"name": "string"}]
    assert [one.name for one in declare(parameters=listed).parameters] == ["url", "path", "name"]


def test_the_frontmatter_gives_what_a_row_does_not_say():
    entries = {"a": {"type": "string", "required": True, "enum": ["x", "y"]}, "b": {"type": "int", "default": 2}}
    declaration = declare("## Parameters\n| Name | Description |\n|-|-|\n| a | A |\n| b | B |", parameters=entries)
    assert schema(declaration)["properties"] == {
        "a": {"type": "string", "enum": ["x", "y"], "description": "A"},
        "b": {"type": "integer", "default": 2, "description": "B"},
    }
    assert (schema(declaration)["required"], declaration.diagnostics) == (["a"], [])


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("## Parameters", "\nUse `a|b` for either.\n\nNote | this is prose"),
        ("## Parameters {#inputs}", ""),
        ("1. ```sh\n   make\n   ```\n## Parameters", ""),
    ],
)
def test_what_stands_around_a_table_does_not_change_it(above, below):
    declaration = declare(f"{above}\n{HEAD}| a | int | no | | A |\n{below}")
    assert ([one.name for one in declaration.parameters], declaration.diagnostics) == (["a"], [])


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("Input: a\n\nExpected output: b\n\nExample 2:\nInput: c\nOutput: d", [("a", "b"), ("c", "d")]),
        ("**Input:** a\n**Output:**\nDone\n---\n**Input:** c\n**Output:** d", [("a", "Done"), ("c", "d")]),
        ("**Input:**\n\n    input: a\n    output: b\n\n**Output:** c", [("input: a\noutput: b", "c")]),
        ("1. **Input:**\n   ```\n   if a:\n     b\n   c\n   ```\n   **Output:** d", [("if a:\n  b\nc", "d")]),
        ("**Input:**\n```\n" + " " * 500_000 + "a\nb\n```\n**Output:** c", [(" " * 500_000 + "a\nb", "c")]),
    ],
    ids=["plain labels", "rule", "indented code", "code in a list", "long line"],
)
def test_an_example_is_kept_whole_and_apart_from_the_next(typed, wanted):
    found = documents.examples(declare(f"## Examples\n{typed}"))
    assert [(one["input"], one["output"]) for one in found] == wanted


def test_what_must_not_trigger_a_skill_is_no_trigger():
    body = "## Triggers\n- do not forget\n\nDon't use it for:\n\n- b\n### Also\n- c\n### Not these\n- d"
    assert declare(body).triggers() == ["do not forget", "c"]
