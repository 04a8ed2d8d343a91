"""Find, parse, repair and name the skills and commands in a tree."""
