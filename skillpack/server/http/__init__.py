"""The HTTP server: MCP, health, status, pages and downloads."""
