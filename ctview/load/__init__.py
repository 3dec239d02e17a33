"""From what the user named to a profile."""
