"""Models as trees: `Module`, and the functions that take one apart and put it together."""
