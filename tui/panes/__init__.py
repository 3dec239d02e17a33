"""What is shown beside the selected row."""
