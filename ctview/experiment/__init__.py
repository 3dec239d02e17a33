"""Reruns the user's compiles, with every output sent to a scratch folder.

- `redirect` rewrites a compile's options so that it writes only to that folder.
- `runner` owns the folder, and runs and measures the commands.
- `preprocess` uses a runner to preprocess a source and list its includes.
"""
