"""The ways to run baro: which there are, which are paused, and which comes next."""
