"""Which lines of a source file have machine code, and what it is."""
