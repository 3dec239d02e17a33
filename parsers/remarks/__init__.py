"""What GCC, Clang and Intel's compilers say about their optimizations. A module for each format."""
