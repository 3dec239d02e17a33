"""What the optimizer did, and which of it matters."""
