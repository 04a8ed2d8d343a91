import pytest

from skillpack.errors import UsageError
from skillpack.settings.load import load_settings
from tests.support.trees import skills, write

CONFIG = """poll: 1m30s
limits: {file_size: 1MB}
sources:
  - name: no
    url: https://git.example.com/platform/skills
    ref: 1.10
    token_file: café.token
    include: billing-*
  - ./local
"""


def load(tmp_path, content, **flags):
    write(tmp_path, {"skillpack.yaml": content})
    return load_settings({"config": str(tmp_path / "skillpack.yaml"), **flags})


@pytest.mark.parametrize(
    "text",
    [
        CONFIG,
        CONFIG.replace("  ", "\xa0\xa0").replace("ref: ", "ref:\xa0"),
        "\ufeff\n\n---\n" + CONFIG.replace("\n", "  \r\n"),
    ],
)
def test_values_are_read_as_typed_and_paths_count_from_the_file(tmp_path, text):
    settings = load(tmp_path, text)
    remote, local = settings.sources
    assert (settings.poll, settings.limits.file_size) == (90, 1 << 20)
    assert (remote.name, remote.location.ref, remote.reading.include) == ("no", "1.10", ("billing-*",))
    assert remote.access.token_file == str(tmp_path / "café.token")
    assert (local.name, local.location.address) == ("local", str(tmp_path / "local"))


def test_flags_win_and_their_sources_replace_the_files(tmp_path):
    settings = load(tmp_path, CONFIG, poll=0, sources=["https://a.example/x/skills.git", "https://a.example/y/skills"])
    assert (settings.poll, settings.lock_path) == (0, "")
    assert [source.name for source in settings.sources] == ["skills", "skills-2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sources:\n  - url: x\n    exclud: [a]", r":3: unknown key 'exclud'\. Did you mean exclude\?"),
        ("Sources: [x]", r":1: unknown key 'Sources'\. Did you mean sources\?"),
        ("poll: 1\npoll: 2", ":2: the key 'poll' stands twice"),
        ("sources:\n\t- x", ":2: not valid YAML"),
        ("sources:\n  - name: a", ":2: this entry of sources has no url"),
        ("sources:\n  - url: x\n    groups:", "groups is empty"),
        ("sources:\n  - {url: x, name: a}\n  - {url: y, name: A}", ":3: a second source is named"),
        (
            "sources:\n  - url: x\n    token_env: canary-token",
            ":3: token_env must be the name of an environment variable",
        ),
        ("sources:\n  - url: https://u:canary@h:port/x", ":2: .* malformed host or port"),
        ("sources: [https://u:canary@h/x\n", "not valid YAML"),
        (
            "sources:\n  - url: x\n    exclude:\n      - a\n      - drafts\\",
            ":5: exclude must be written as in .gitignore",
        ),
        ("sources:\n  - url: x\n    include: '[z-a]'", ":3: include must be written as in .gitignore"),
        ("sources:\n  - url: x\n    include: '!'", ":3: include must be written as in .gitignore"),
        ("auth:\n  tokens: []", "auth has neither tokens nor oidc"),
        ("poll: 60s".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_fault_names_its_line_and_quotes_no_secret(tmp_path, content, message):
    with pytest.raises(UsageError, match=message) as caught:
        load(tmp_path, content)
    assert "canary" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"), [("<<<<<<< HEAD", "not a valid lock file"), ('{"version": 2}', "this release reads 1")]
)
def test_a_lock_file_that_cannot_be_read_is_never_passed_over(tmp_path, content, message):
    write(tmp_path, {"skillpack.lock": content})
    with pytest.raises(UsageError, match=message):
        load(tmp_path, CONFIG)


def test_the_config_comes_from_the_users_folder_and_never_from_the_working_directory(product):
    write(product.home, {**skills("a"), "config.yaml": "sources: [skills]", "skillpack.yaml": "sources: [skills]"})
    env = {"XDG_CONFIG_HOME": str(product.home / "settings")}
    assert "a" not in product.names(env=env)
    write(product.home, {"settings/skillpack/config.yaml": "sources: [~/skills]"})
    assert product.names(env=env) == ["a"]
