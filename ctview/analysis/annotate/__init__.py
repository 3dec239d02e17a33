"""Puts costs, remarks and machine-code marks on source lines."""
