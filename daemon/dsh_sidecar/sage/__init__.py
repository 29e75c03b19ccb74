"""The pure SAGE router and learner. Importing the package itself does not load numpy."""
