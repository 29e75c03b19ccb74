"""Runs a plan across dsh children and baro lanes, and picks it up again after a crash."""
