"""The files that `skillpack build` copies. They import nothing of skillpack."""
