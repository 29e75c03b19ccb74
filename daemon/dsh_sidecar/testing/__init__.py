"""Stand-ins for the two things that cost money: baro and the language model."""
