"""Read arguments, wire the parts, print."""
