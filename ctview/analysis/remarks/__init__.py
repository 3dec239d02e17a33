"""Interprets a compiler's optimization remarks, and ranks them by run-time cost."""
