"""From a PID or a command to a growing profile."""
