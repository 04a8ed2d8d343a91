"""Run the conformance suite and the Inspector, and read their verdicts."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.interop.verdicts import Verdict

PACKAGES = ("@modelcontextprotocol/conformance@0.2.0-alpha.12", "@modelcontextprotocol/inspector@2.12.0")
SCENARIOS = (
    "server-initialize",
    "ping",
    "tools-list",
    "resources-list",
    "prompts-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
    "server-session-lifecycle",
    "caching",
    "http-header-validation",
    "sep-2164-resource-not-found",
    "sep-2640-skills-enumeration",
    "sep-2640-skills-manifest",
    "sep-2640-skills-directory",
)
_DEADLINE = 600


class Checkers:
    def __init__(self, path, home, url):
        self._environment, self._home, self._url = {"PATH": path, "HOME": str(home)}, home, url

    def scenario(self, name, skills):
        results = Path(tempfile.mkdtemp(dir=self._home))
        run = self._run("conformance", "server", "--url", self._url, "--scenario", name, "--output-dir", results)
        checks = [check for file in results.glob("*/checks.json") for check in json.loads(file.read_bytes())]

        def rules(*statuses):
            found = (check for check in checks if check["status"] in statuses)
            return [f"{check['id']}: {check.get('errorMessage') or check['description']}" for check in found]

        failures = rules("FAILURE", "SKIPPED") or _exit_status(run)
        if not rules("SUCCESS"):
            failures.append("no check passed")
        if name == "sep-2640-skills-enumeration":
            listing = (check for check in checks if check["id"] == "sep-2640-skills-list-implemented")
            failures += _count(sum(check.get("details", {}).get("entries", 0) for check in listing), skills)
        return Verdict(name, failures, rules("WARNING"))

    def verify(self, skills):
        """Left to its defaults, the Inspector would read only the first 256 skills."""
        budget = ("--skill-catalog-max-skills", str(10**6), "--skill-catalog-max-bytes", str(1 << 31))
        method = ("--protocol-era", "modern", "--method", "skills/list", "--verify", "--require-digests")
        run = self._run("mcp-inspector", "--cli", self._url, *method, *budget)
        reports = [json.loads(line) for line in run.stdout.split("\n") if line]
        failures = [_faults(report) for report in reports if not report["ok"]] + _exit_status(run)
        warned = [one["code"] for report in reports for one in report["conformance"] if one["severity"] == "warning"]
        warnings = [f"{code}: {warned.count(code)} skills" for code in sorted(set(warned))]
        return Verdict("mcp-inspector --verify", failures + _count(len(reports), skills), warnings)

    def _run(self, *command):
        options = {"capture_output": True, "encoding": "utf-8", "timeout": _DEADLINE, "stdin": subprocess.DEVNULL}
        return subprocess.run(command, env=self._environment, cwd=self._home, **options)


def _faults(report):
    files = [file for file in report["files"] if file["status"] != "verified"]
    return f"{report['uri']}: {json.dumps(report['conformance'] + report['frontmatter'] + files[:3])}"


def _exit_status(run):
    return [f"exit status {run.returncode}: {(run.stderr or run.stdout).strip()[-500:]}"] if run.returncode else []


def _count(seen, served):
    """Most checks pass on an empty server."""
    return [] if seen == served else [f"saw {seen} skills, not {served}"]
