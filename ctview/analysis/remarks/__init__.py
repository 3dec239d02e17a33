"""Works out what the optimizer did, and which of its remarks matter."""
