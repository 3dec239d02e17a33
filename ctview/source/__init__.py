"""Finding source files, definitions and symbols."""
