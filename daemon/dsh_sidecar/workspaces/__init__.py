"""A run's private copy of the repository, and the review of its work. No database, keeper or Run is known here.

`env` is always the submitter's environment. docs/workspaces.md describes the behaviour.
"""
