"""The classifier on files, and its online corrections in the workers."""
