"""The demo, with the simulated baro and the scripted model that the tests share."""
