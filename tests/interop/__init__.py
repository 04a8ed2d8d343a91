"""`make interop`: the MCP project's own checkers, run against a live server. Not a part of `make test`."""
