"""Gets the include graph of a folder of Clang traces, without running a compiler."""
