"""Compiler command lines and source suffixes."""
