"""The built-in architectures, and loading a model from what the user names."""
