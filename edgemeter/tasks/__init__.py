"""What models are for. Each task has a folder, with its data readers, metrics and training."""
