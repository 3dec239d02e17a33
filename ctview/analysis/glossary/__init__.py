"""What passes, phases and optimization levels are."""
