"""One module for each kind of tab."""
