"""Turn a location into a revision and a read-only tree of files."""
