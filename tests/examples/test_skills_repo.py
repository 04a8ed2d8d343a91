"""An organisation's skills repo, and the workflow that checks it."""

import shlex
import shutil

import yaml

from tests.support.examples import EXAMPLES, output_of
from tests.support.programs import program
from tests.support.trees import write

REPO = EXAMPLES / "skills-repo"
WORKFLOW = REPO / ".github" / "workflows" / "doctor.yml"


def test_actionlint_accepts_the_workflow():
    assert output_of(program("actionlint"), WORKFLOW) == ""


def test_the_workflow_passes_the_repo_and_annotates_a_broken_link(product, tmp_path):
    command, *arguments = shlex.split(yaml.safe_load(WORKFLOW.read_text())["jobs"]["doctor"]["steps"][-1]["run"])
    assert command == "skillpack"
    checkout = shutil.copytree(REPO, tmp_path / "checkout")
    assert product.run(*arguments, cwd=checkout).stdout == "skills: 1, errors: 0, warnings: 0\n"
    write(checkout, {"skills/review-migration/references/checklist.md": None})
    annotations = product.run(*arguments, cwd=checkout, status=1).stdout
    assert annotations.startswith("::warning file=skills/review-migration/SKILL.md,line=7,")


def test_its_skill_and_its_command_are_served(product):
    session = product.stdio(REPO).open()
    assert "skill://review-migration/references/checklist.md" in session.activate("review-migration")
    prompt = session.result("prompts/get", {"name": "release-notes", "arguments": {"since": "v2", "audience": "users"}})
    assert prompt["messages"][0]["content"]["text"].strip() == (
        "Read the commits since v2, and draft release notes. Put breaking changes first.\nWrite for users."
    )
