"""What a hub tells those who track it, beside its files."""

STALE_HEADER = "Skillpack-Stale"
"""On a download from a hub that is failing to sync."""
