"""The catalog, for people in a browser."""
