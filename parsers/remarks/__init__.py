"""Parses the optimization remarks of GCC, Clang and Intel's compilers, a module for each format."""
