"""skillpack, measured side by side with other skills servers."""
