"""The daemon's side of the dsh plugin: all that its shim would otherwise have to decide."""
