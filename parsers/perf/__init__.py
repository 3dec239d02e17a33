"""Parses Linux perf's output: the samples of `perf script` and the tables of `perf report`."""
