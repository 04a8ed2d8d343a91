"""Answer MCP, HTTP and browser requests from a snapshot."""
