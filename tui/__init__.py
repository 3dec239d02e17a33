"""The Textual app. It knows the model and no input format."""
