"""`--mode semantic`. The key is only ever set together with a stand-in's address."""

import json

import pytest

from tests.support.trees import skill, write

KEY = "sk-stand-in-4711"
GAPPY = "Resize an image.\n\n## Parameters\n| Name | Type |\n|-|-|\n| file | path |\n| max_width | |\n"
ANSWER = {
    "description": "Makes images smaller.",
    "parameters": [
        {"name": "file", "type": "object", "required": True, "description": "The image."},
        {"name": "invented", "type": "string"},
    ],
}


@pytest.fixture
def inspect(product, host):
    address = {"OPENROUTER_API_KEY": KEY, "OPENROUTER_BASE_URL": f"{host.url}/v1/", "OPENROUTER_MODEL": "stand/in"}

    def run(path, *flags, mode="semantic", env=None, status=0):
        result = product.run("inspect", path, "--mode", mode, *flags, env=address | (env or {}), status=status)
        assert KEY not in result.stdout + result.stderr
        return json.loads(result.stdout)

    return run


def say(host, content):
    host.publish("v1/chat/completions", json.dumps({"choices": [{"message": {"content": content}}]}).encode())


def origins(found):
    return [(one["code"], one["message"].rpartition(" by ")[2]) for one in found["results"][0]["diagnostics"]]


def test_the_model_fills_gaps_first_and_rules_fill_the_rest(inspect, host, product, tmp_path):
    say(host, f"```json\n{json.dumps(ANSWER)}\n```")
    file = write(tmp_path, {"resize.md": GAPPY}) / "resize.md"
    found = inspect(file)
    (tool,) = found["tools"]
    assert tool["description"] == "Makes images smaller."
    assert tool["inputSchema"]["properties"] == {
        "file": {"type": "string", "description": "The image."},
        "max_width": {"type": "integer", "description": "Max width."},
    }
    model = "the model stand/in"
    assert origins(found) == [
        ("SEMANTIC_NAME", "rule"),
        ("SEMANTIC_DESCRIPTION", model),
        ("SEMANTIC_REQUIRED", model),
        ("SEMANTIC_PARAMETER_DESCRIPTION", model),
        ("SEMANTIC_TYPE", "rule"),
        ("SEMANTIC_REQUIRED", "rule"),
        ("SEMANTIC_PARAMETER_DESCRIPTION", "rule"),
    ]
    (request,) = host.requests
    assert (request.headers["authorization"], json.loads(request.body)["model"]) == (f"Bearer {KEY}", "stand/in")

    assert inspect(file) == inspect(file, "--offline") == found
    assert len(host.requests) == 1
    file.write_text(GAPPY + "\nMore.")
    inspect(file)
    assert len(host.requests) == 2
    assert not any(KEY.encode() in path.read_bytes() for path in product.cache.rglob("*") if path.is_file())


def test_text_is_sent_only_in_this_mode_and_only_for_a_gap(inspect, host, tmp_path):
    write(tmp_path, {"gappy.md": GAPPY, "whole.md": skill("whole", extra="parameters: {a: string}\n")})
    inspect(tmp_path / "gappy.md", mode="tolerant")
    inspect(tmp_path / "gappy.md", mode="strict", status=1)
    inspect(tmp_path / "gappy.md", "--offline")
    inspect(tmp_path / "whole.md")
    assert host.requests == []


def test_an_unusable_answer_is_reported_and_never_cached(inspect, host, tmp_path):
    file = write(tmp_path, {"resize.md": GAPPY}) / "resize.md"
    by_rules = inspect(file, env={"OPENROUTER_API_KEY": ""})["tools"]
    for count, answer in enumerate([None, json.dumps({"parameters": [{"name": "a b", "type": "code"}]}), 401], 1):
        host.fail(answer) if answer == 401 else say(host, answer)
        found = inspect(file)
        assert (found["tools"], origins(found)[0][0], len(host.requests)) == (by_rules, "SEMANTIC_MODEL_FAILED", count)


def test_rules_find_parameters_in_lists_placeholders_and_examples(product, tmp_path):
    body = (
        "## Parameters\n- `city` (string, required): Where\n- **days** (optional) - Span\n"
        "## Steps\nAnswer in {{language}}.\n"
        '## Examples\n**Input:** {"city": "Oslo", "days": 2, "raw": true}\n**Output:** x'
    )
    file = write(tmp_path, {"a.md": skill("a", body)}) / "a.md"
    found = product.json("inspect", file, "--mode", "semantic")
    schema = found["tools"][0]["inputSchema"]
    types = {name: one["type"] for name, one in schema["properties"].items()}
    assert types == {"city": "string", "days": "integer", "language": "string", "raw": "boolean"}
    assert sorted(schema["required"]) == ["city", "raw"]
    assert all(code.startswith("SEMANTIC_") for code, _ in origins(found))


def test_a_long_run_of_spaces_in_a_list_does_not_stall_the_rules(product, tmp_path):
    file = write(tmp_path, {"a.md": skill("a", f"## Parameters\n- a{' ' * 500_000}b\n- city: Where")}) / "a.md"
    assert [one["name"] for one in product.json("parse", file, "--mode=semantic")["results"][0]["parameters"]] == [
        "city"
    ]
