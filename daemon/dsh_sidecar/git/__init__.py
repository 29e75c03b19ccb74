"""Git, from version 2.34. Nothing here knows of runs."""
