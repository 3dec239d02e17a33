"""Works out how costs grow with the size of the input."""
