"""What commands print. `contents` builds a `Report`, and one module for each format writes it."""
