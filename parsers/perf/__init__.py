"""What Linux perf prints: `script` has every sample, and `report` has tables of percentages."""
