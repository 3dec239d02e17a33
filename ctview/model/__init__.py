"""The `Profile` type that every input is converted to, and the operations on it."""
