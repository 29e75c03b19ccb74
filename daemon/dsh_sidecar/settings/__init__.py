"""Settings: the file that holds them, and the one way in which layers of them are laid over each other."""
