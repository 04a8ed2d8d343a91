"""Git repositories, fetched shallowly and incrementally."""
