"""Rank skills against a query."""
