"""What edgemeter stores: manifests, results and checkpoints' metadata, each with a version."""
