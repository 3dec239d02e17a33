"""How costs grow with the size of the input."""
