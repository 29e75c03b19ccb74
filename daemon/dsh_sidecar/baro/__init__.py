"""What baro says and means. Pure: no await, clock, file or database."""
