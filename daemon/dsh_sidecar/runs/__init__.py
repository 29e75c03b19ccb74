"""Supervision: admission, the queue, re-attachment, limits and the throttled feed."""
