"""Which code first touched the memory that is still resident."""
