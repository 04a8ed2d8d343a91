"""What a terminal, a pipe and a broken output each get."""

import os
import pty
import re
import subprocess
import termios
from contextlib import suppress

from skillpack.cli.options import COMMANDS
from skillpack.cli.usage import describe
from tests.support.product import COMMAND
from tests.support.trees import skill, skills, write


def in_terminal(product, *arguments, env=None):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    environment = product.env | {"TERM": "xterm"} | (env or {})
    shown = b""
    with subprocess.Popen([COMMAND, *arguments], env=environment, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen, suppress(OSError):  # Linux ends a terminal's output with EIO.
            while chunk := screen.read(1 << 16):
                shown += chunk
    assert b"Traceback" not in shown, shown
    return shown.decode()


def lines_of(shown):
    """As they stand once the spinner has been wiped."""
    return [re.sub(r"\x1b\[[\d;?]*\w", "", line.rpartition("\x1b[2K")[2]) for line in shown.split("\r\n")]


def test_a_terminal_gets_colour_and_a_pipe_does_not_and_neither_gets_a_sources_escapes(product, tmp_path):
    source = write(tmp_path / "source", {"a/SKILL.md": skill("a", "\x1b]0;owned\x07", '"[red]x \\e]0;owned\\a"')})
    assert "\x1b[32mok" in in_terminal(product, "sync", source)
    assert "[red]x" in in_terminal(product, "list", source)
    for arguments in (["list"], ["show", "a"], ["diff", "--patch"]):
        assert "\x1b]" not in in_terminal(product, *arguments, source)
        assert "\x1b" not in product.run(*arguments, source).stdout


def test_80_columns_break_no_id_address_or_word(product, host):
    repo = host.repo("platform/engineering/shared-skills")
    revision = repo.commit(skills("a"), "Add the first skill that the whole platform team shares")
    missing = f"{host.url}/platform/engineering/mistyped"
    config = product.config({"sources": [repo.url, missing]})
    synced, history = (lines_of(in_terminal(product, command, config)) for command in ("sync", "history"))
    assert max(map(len, synced + history)) <= 80
    assert {revision[:12], repo.url, missing, "unavailable."} <= set(" ".join(synced).split())
    assert "    Add the first skill that the whole platform team shares" in history
    assert max(len(line) for command in COMMANDS for line in describe(command).splitlines()) <= 80


def test_a_terminal_that_is_not_utf8_gets_only_what_it_can_show(product, tmp_path):
    source = write(tmp_path / "source", {"a/SKILL.md": skill("a", "Say 日本.", "Knows 日本.")})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert "Knows ??." in (shown := in_terminal(product, "list", source, env=ascii_only))
    assert "\\u28" not in shown
    assert "Say ??." in in_terminal(product, "show", "a", source, env=ascii_only)
    assert "Say 日本." in product.run("show", "a", source, env=ascii_only).stdout


def test_a_closed_or_full_output_gives_no_traceback(product):
    def outcome(rest):
        result = subprocess.run(["sh", "-c", f'"$0" {rest}', COMMAND], env=product.env, capture_output=True, text=True)
        return result.returncode, result.stdout + result.stderr

    assert outcome("status >&-") == outcome("status | true") == (0, "")
    assert outcome("status --nonsense 2>&-") == (2, "")
    status, message = outcome("status >/dev/full")
    assert (status, message.count("\n")) == (1, 1)
    assert "No space left on device" in message
