"""A profile as text, JSON, CSV or Markdown."""
