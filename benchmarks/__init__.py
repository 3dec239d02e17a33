"""Speed and memory, as ratios measured side by side. Run each with `python -m benchmarks.NAME`."""
