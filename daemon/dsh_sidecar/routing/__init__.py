"""Routes, reported outcomes, and the orchestration of a plan. Importing it does not load numpy."""
