"""See where compile time, run time and page faults go."""
