"""What `setup` puts on a machine, and how `doctor` checks it."""
