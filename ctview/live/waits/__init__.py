"""Where and why threads wait, read from /proc without stopping them."""
