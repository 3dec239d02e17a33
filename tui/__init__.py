"""The full-screen terminal interface, built with Textual. It depends on no input format."""
