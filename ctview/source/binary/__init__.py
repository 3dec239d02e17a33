"""Reads ELF files, their DWARF and their symbols."""
