"""Runs the user's compiles again, with every output sent to a scratch folder."""
