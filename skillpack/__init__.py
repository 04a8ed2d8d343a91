"""An MCP server for Agent Skills that follows git repos, archives and folders."""

__all__ = ["__version__"]
__version__ = "0.1.0"
