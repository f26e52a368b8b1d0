"""All that the host knows of each runtime, and the targets that are made of runtimes."""
