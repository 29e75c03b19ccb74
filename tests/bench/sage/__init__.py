"""The SAGE benchmark: seeded worlds with an exact oracle, recorded outcomes, and speed.

The "classic" and "geometric" worlds restate the constants and the task distribution of the benchmarks
of Sprix SAGE 0.2 and 0.3 (wang2122/sprix-sage-router, MIT).
"""
