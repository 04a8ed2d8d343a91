"""What real skills repos hold, and what a client in another language may read differently."""

from tests.support.trees import Link, Script, skill, skills

_FIELDS = {
    "typed-metadata": "metadata:\n  version: 1.10\n  stable: true\n  tags: [a, b]\n  owner: {team: docs}\n  none: ~\n",
    "tools-as-list": "allowed-tools:\n  - Read\n  - Bash(git:*)\n",
    "unquoted-dates": "created: 2026-01-31\nmetadata:\n  updated: 2026-02-01T10:00:00Z\n",
    "foreign-keys": "version: 2\nmodel: inherit\nuser-invocable: yes\ncontext: off\n",
    "odd-numbers": "octal: 0o17\nzero: 017\ngrouped: 1_000\nhex: 0x1F\nclock: 12:30\npower: 1e3\nwhole: 2.0\n",
    "huge-numbers": "id: 12345678901234567890\nlimit: .inf\nunknown: .nan\n",
    "odd-keys": "1: one\ntrue: two\n",
    "repeated-key": "version: 1\nversion: 2\n",
    "anchors": "base: &base {a: b}\ncopy: *base\nmerged:\n  <<: *base\n",
    "block-text": "notes: |\n  One.\n  ---\n  Two.\nsummary: >-\n  Folded\n  text.\n",
    "argument-hint": "argument-hint: [file] [line]\n",
    "manual": "disable-model-invocation: true\n",
    "long-compatibility": f"compatibility: {'Needs git. ' * 60}\n",
    "empty-fields": "license:\ncompatibility:\nmetadata:\n",
}
_DOCUMENTS = {
    "other-folder": skill("own-name"),
    "tax-helper": skill("Tax Helper"),
    "a_b": skill("a_b", "One."),
    "a-b": skill("a-b", "Another."),
    "2048": skill("2048"),
    "colon": skill("colon", description="Use when: asked"),
    "no-frontmatter": "# Notes\n\nTakes notes in meetings.\n",
    "long-description": skill("long-description", description="Says a lot. " * 90),
    "long-emoji": skill("long-emoji", description="\N{ROCKET}" * 1000),
    "korean": skill("korean", description="세금 신고를 돕습니다"),
    "crlf": skill("crlf").replace("\n", "\r\n"),
    "bom": "\ufeff" + skill("bom"),
    "blank-lines": "\n\n" + skill("blank-lines"),
    "trailing-spaces": skill("trailing-spaces").replace("\n", "  \n"),
    "no-body": skill("no-body", "").strip(),
    "long-body": skill("long-body", "Do one more step.\n" * 17_000),
    "placeholders": skill("placeholders", "Run {baseDir}/a, ${CLAUDE_SKILL_DIR}/b and ${CLAUDE_PLUGIN_ROOT}/c."),
    "links": skill("links", "See [the other](../crlf/SKILL.md)."),
    **{name: skill(name, extra=fields) for name, fields in _FIELDS.items()},
}
_SERVED = {
    **{f"skills/{folder}/SKILL.md": text for folder, text in _DOCUMENTS.items()},
    **skills("all-files", "many-files"),
    **skills("deep", under="a/b/c/d/e/f/g/h"),
    **skills("hidden", under=".agents/skills"),
    **skills("nested", under="skills/links"),
    "skills/lower-case/skill.md": skill("lower-case"),
    "chat/skills/setup/SKILL.md": skill("setup", "Set up chat."),
    "mail/skills/setup/SKILL.md": skill("setup", "Set up mail."),
    "docs/ja/skills/crlf/SKILL.md": skill("crlf", "手順に従ってください。"),
}
_FILES = {
    "references/guide.md": "\ufeffSaved on Windows.\r\n",
    "references/50% off #1?.md": "A name that needs quoting.",
    "references/c++ (a&b),v=1;@'!.md": "A name that needs next to none.",
    "references/résumé 요약.md": "A name beyond ASCII.",
    "references/latin-1.txt": "café".encode("latin-1"),
    "references/empty.md": "",
    "scripts/run.sh": Script("#!/bin/sh\necho done\n"),
    "assets/logo.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
    "assets/model.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n",
    "guide.md": Link("references/guide.md"),
    "more": Link("references"),
    "dangling.md": Link("nowhere.md"),
}
QUIRKS = {
    **_SERVED,
    **{f"skills/all-files/{path}": content for path, content in _FILES.items()},
    # With its SKILL.md, as many files as a host must accept, and as the Inspector will read.
    **{f"skills/many-files/pages/{number}.md": f"Page {number}." for number in range(511)},
    # One file more, so the Skills extension leaves it out.
    **skills("too-many-files"),
    **{f"skills/too-many-files/pages/{number}.md": f"Page {number}." for number in range(512)},
    "skills/2048/references/rules.md": "The directory scenario needs a subfolder in the skill that is listed first.",
    ".cursor/skills/colon/SKILL.md": _DOCUMENTS["colon"],
    ".claude/skills/bom": Link("../../skills/bom"),
    **skills("vendored", under="node_modules/package"),
    "commands/review.md": "---\nargument-hint: [a] [b]\n---\nReview $ARGUMENTS for $5 {{ !`date`\n",
    "commands/ship/COMMAND.md": "---\nname: ship\ndescription: Ships it.\n---\nShip it.\n",
}
SKILLS_IN_QUIRKS = len(_SERVED)
