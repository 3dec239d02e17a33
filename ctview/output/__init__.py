"""Produces printed output. `contents` builds a `Report`, and one module per format writes it."""
