"""Another skills server on a folder: `peer.py sdk|fastmcp FOLDER [PORT]`."""

import sys

kind, folder, *port = sys.argv[1:]
if kind == "sdk":
    from mcp.extensions.skills.server import Skills
    from mcp.server import MCPServer

    server = MCPServer("peer", extensions=[Skills(folder)], log_level="ERROR")
    app = server.streamable_http_app(json_response=True) if port else None
else:
    from fastmcp import FastMCP
    from fastmcp.server.providers.skills import SkillsDirectoryProvider

    server = FastMCP("peer", providers=[SkillsDirectoryProvider(roots=folder)])
    app = server.http_app(json_response=True) if port else None

if app:
    import uvicorn

    uvicorn.run(app, port=int(port[0]), log_level="error", access_log=False)
else:
    server.run()
