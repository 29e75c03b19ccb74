"""What SAGE has learned, kept durably: the learners, their routes, the journal and its transfer."""
