"""Shows profiles on the terminal's full screen, with Textual. It knows no input format."""
