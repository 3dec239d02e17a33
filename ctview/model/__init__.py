"""The profile that every input becomes, and the operations on it."""
