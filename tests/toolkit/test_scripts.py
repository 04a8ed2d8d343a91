"""`execute_skill_script`. The scripts look only at files and servers that these tests set up."""

import json
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.product import text, until
from tests.support.programs import program
from tests.support.tools import BUILT_IN, TOKENS, auth, tool_names
from tests.support.trees import Script, skill, write

LOOK = """
import json, os, sys, urllib.request
def works(action):
    try:
        action()
        return True
    except OSError:
        return False
params = json.loads(sys.argv[1])
print(json.dumps({
    "sees": [path for path in params["paths"] if os.path.exists(path)],
    "variables": sorted(name for name in os.environ if name.startswith("TEST_")),
    "network": works(lambda: urllib.request.urlopen(params["url"], timeout=20)),
    "writes_skill": works(lambda: os.chmod(__file__, 0o777)) or works(lambda: open(__file__ + ".new", "x")),
    "writes_scratch": works(lambda: open("note", "x")),
}))
"""
SCRIPTS = {
    "echo": "import sys, helper\nprint(helper.WORD, sys.argv[1:])\nprint('careful', file=sys.stderr)\nsys.exit(3)",
    "helper": "WORD = 'got'",
    "linked": "import os\nprint(open(os.environ['SKILL_DIR'] + '/../shared/data.txt').read())",
    "look": LOOK,
    "who": "import getpass\nprint(getpass.getuser())",
    "library": "import only_here\nprint(only_here.WORD)",
    "wait": "import signal, subprocess, sys\nprint('began')\n"
    "subprocess.Popen([sys.executable, '-c', 'import signal; signal.pause()', sys.argv[1]])\nsignal.pause()",
    "big": "data = bytearray(400 << 20)",
    "brood": "import os, signal\nos.fork(); os.fork()\ndata = b'x' * (50 << 20)\nsignal.pause()",
    "crowd": "import os\nfor _ in range(70): os.posix_spawnp('sleep', ['sleep', '60'], {})\nos.wait()",
    "chatty": "import signal\nprint('é' * 5_000_000)\nsignal.pause()",
}


@pytest.fixture
def sandbox():
    trial = subprocess.run([program("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True)
    if trial.returncode:
        pytest.skip(f"bubblewrap cannot start here: {trial.stderr.decode()}")


def source(tmp_path, name, **settings):
    files = {f"{name}/scripts/{script}.py": code for script, code in SCRIPTS.items()}
    files |= {f"{name}/SKILL.md": skill(name, "See [data](../shared/data.txt)."), "shared/data.txt": "shared"}
    return {"url": write(tmp_path / name, files | {f"{name}/top.py": ""}), "run_scripts": True, **settings}


def run(session, name, script, **params):
    result = session.call("execute_skill_script", skill_name=name, script_name=script, params=params)
    return result.get("structuredContent") or text(result)


def running(marker):
    """Scripts, and their children, by a word in their arguments."""
    lines = (process.info["cmdline"] or [""] for process in psutil.process_iter(["cmdline"]))
    return [line for line in lines if marker in line[-1] and "python" in line[0]]


def test_a_script_gets_its_params_and_only_what_its_source_grants(sandbox, product, host, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    write(next((tmp_path / "env/lib").glob("*/site-packages")), {"only_here.py": "WORD = 'found'"})
    grants = {"network": True, "env": ["TEST_GRANTED"], "python": "../env/bin/python"}
    sources = [source(tmp_path, "plain"), source(tmp_path, "trusted", scripts=grants)]
    config = product.config({"sources": [*sources, source(tmp_path, "inert", run_scripts=False)]})
    cache = tmp_path / "env/lib/cache"  # Within a folder that the sandbox shows.
    session = product.stdio(config, "--cache-dir", cache, env={"TEST_GRANTED": "1", "TEST_SECRET": "2"}).open()
    assert tool_names(session) == [*BUILT_IN, "execute_skill_script"]

    result = session.call("execute_skill_script", skill_name="plain", script_name="echo.py", params={"a": "$(x) 'y'"})
    output = "got " + repr([json.dumps({"a": "$(x) 'y'"})]) + "\n"
    assert result["structuredContent"] == {"exit_status": 3, "stdout": output, "stderr": "careful\n", "notes": []}
    assert result["isError"] and text(result) == f"Exit status 3.\nstdout:\n{output}\nstderr:\ncareful\n"
    assert run(session, "plain", "scripts/linked.py")["stdout"] == "shared\n"
    assert run(session, "plain", "who")["stdout"] == "nobody\n"

    write(tmp_path / "env", {"beside.txt": "not a library"})
    paths = [product.home, *cache.iterdir(), tmp_path / "plain", tmp_path / "env/beside.txt"]
    params = {"paths": list(map(str, paths)), "url": host.publish("ping", b"pong")}
    closed = {"sees": [], "variables": [], "network": False, "writes_skill": False, "writes_scratch": True}
    for _ in range(2):  # The scratch folder is new each time.
        assert json.loads(run(session, "plain", "look", **params)["stdout"]) == closed
    opened = closed | {"variables": ["TEST_GRANTED"], "network": True}
    assert json.loads(run(session, "trusted", "look", **params)["stdout"]) == opened
    assert run(session, "trusted", "library")["stdout"] == "found\n"
    assert "No module named 'only_here'" in run(session, "plain", "library")["stderr"]

    assert "does not have run_scripts" in run(session, "inert", "echo")
    assert "no skill named" in run(session, "nothing", "echo")
    assert "Send less" in run(session, "plain", "echo", text="x" * 200_000)
    for name in ("../top.py", "top.py", "../../trusted/scripts/echo.py", ""):
        assert "has no Python script" in run(session, "plain", name)


def test_scripts_are_held_to_their_limits(sandbox, product, tmp_path):
    sources = [
        source(tmp_path, "brief", scripts={"timeout": "1s"}),
        source(tmp_path, "roomy"),
        source(tmp_path, "small", scripts={"memory": "128MB"}),
    ]
    server = product.serve(product.config({"sources": sources}))
    session, marker = server.session(), str(tmp_path)
    late = run(session, "brief", "wait", marker=marker)
    assert (late["exit_status"], late["notes"]) == (137, ["It was stopped at the limit of 1 seconds."])
    until(lambda: not running(marker + '"'), "the script's child to end")
    assert "MemoryError" in run(session, "small", "big")["stderr"]
    assert run(session, "small", "brood")["notes"] == ["It was stopped at the limit of 128 MB of memory."]
    assert run(session, "roomy", "crowd")["notes"] == ["It was stopped at the limit of 64 processes."]
    chatty = run(session, "small", "chatty")
    assert chatty["stdout"] == "é" * 12_000 and "8 MB of output" in chatty["notes"][0]

    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(run, server.session(), "small", "wait", marker=marker)
        until(lambda: sum("-c" in line for line in running(marker + '"')) == 4, "four scripts to run")
        assert "busy" in run(session, "brief", "echo")
        assert session.names() == ["brief", "roomy", "small"]
        server.process.kill()
    until(lambda: not running(marker + '"'), "the scripts to end with their server")


def test_without_a_sandbox_only_an_unsandboxed_source_runs_and_only_for_its_groups(product, tmp_path):
    sources = [
        source(tmp_path, "boxed", groups=["sre"]),
        source(tmp_path, "bare", groups=["sre"], run_scripts="unsandboxed", scripts={"python": sys.executable}),
        source(tmp_path, "inert", run_scripts=False),
    ]
    server = product.serve(product.config({"sources": sources, "auth": auth()}), env=TOKENS | {"PATH": str(tmp_path)})
    insider, outsider = server.session(token="sre"), server.session(token="other")
    assert "Install bubblewrap" in run(insider, "boxed", "echo")
    write(tmp_path, {"bwrap": Script("#!/bin/sh\necho 'No permissions to create a namespace' >&2; exit 1")})
    assert "does not start (No permissions" in run(insider, "boxed", "echo")
    assert run(insider, "bare", "echo")["stdout"] == "got ['{}']\n"
    assert tool_names(outsider) == BUILT_IN
    assert "Unknown tool" in outsider.request("tools/call", {"name": "execute_skill_script"})["error"]["message"]


def test_the_flag_covers_the_command_lines_sources_alone(sandbox, product, tmp_path):
    entry = source(tmp_path, "plain", run_scripts=False)
    assert run(product.stdio(entry["url"], "--run-scripts").open(), "plain", "echo")["exit_status"] == 3
    assert tool_names(product.stdio(product.config({"sources": [entry]}), "--run-scripts").open()) == BUILT_IN
