"""Several profiles of one kind, row by row."""
