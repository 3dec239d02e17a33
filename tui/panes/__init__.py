"""Draws the detail pane, which shows the selected row's figures and its source code or charts."""
