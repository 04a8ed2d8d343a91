"""Each MCP client's settings for this server. They name variables, and never hold their values."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from skillpack.settings.load import API_KEY, SOURCE_TOKEN

NAME = "skillpack"


class Client(NamedTuple):
    title: str
    file: str
    variable: str
    """How its settings refer to an environment variable. Empty where they cannot."""
    section: str = "mcpServers"


CLIENTS = {
    "claude-code": Client("Claude Code", ".mcp.json", "${%s}"),
    "claude-desktop": Client("Claude Desktop", "claude_desktop_config.json", ""),
    "codex": Client("Codex", "~/.codex/config.toml", "%s"),
    "vscode": Client("VS Code", ".vscode/mcp.json", "${env:%s}", "servers"),
    "cursor": Client("Cursor", "~/.cursor/mcp.json", "${env:%s}"),
    "gemini-cli": Client("Gemini CLI", "~/.gemini/settings.json", "${%s}"),
    "opencode": Client("OpenCode", "opencode.json", "{env:%s}", "mcp"),
}


def stdio_settings(name: str, command: Sequence[str], variables: Sequence[str]) -> str:
    client, (program, *arguments) = CLIENTS[name], command
    if name == "codex":
        return _toml({"command": program, "args": arguments, "env_vars": list(variables)})
    # Claude Desktop passes on no variable, so its user fills in the values.
    environment = {key: client.variable % key if client.variable else f"<your {key}>" for key in variables}
    if name == "opencode":
        return _json(client, {"type": "local", "command": list(command), "environment": environment})
    kind = {"type": "stdio"} if name in ("claude-code", "vscode") else {}
    return _json(client, kind | {"command": program, "args": arguments, "env": environment})


def http_settings(name: str, url: str, *, with_token: bool, program: Sequence[str] = (NAME,)) -> str:
    client = CLIENTS[name]
    if name == "claude-desktop":  # Its file takes only local servers, so a local one tracks this one.
        hub = url.removesuffix("/mcp") + "/snapshot.tar.gz"
        return stdio_settings(name, [*program, "--transport", "stdio", hub], [SOURCE_TOKEN] * with_token)
    if name == "codex":
        return _toml({"url": url, "bearer_token_env_var": API_KEY if with_token else ""})
    kind = {"opencode": {"type": "remote"}, "claude-code": {"type": "http"}, "vscode": {"type": "http"}}.get(name, {})
    headers = {"Authorization": f"Bearer {client.variable % API_KEY}"} if with_token else {}
    return _json(client, kind | {"httpUrl" if name == "gemini-cli" else "url": url, "headers": headers})


def _json(client: Client, server: dict[str, Any]) -> str:
    return json.dumps({client.section: {NAME: {key: value for key, value in server.items() if value}}}, indent=2)


def _toml(server: dict[str, Any]) -> str:
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in server.items() if value)
    return "\n".join([f"[mcp_servers.{NAME}]", *lines])
