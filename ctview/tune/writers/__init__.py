"""Writes a tuning plan as files for CMake, make or Meson."""
