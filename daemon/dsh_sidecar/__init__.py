"""A resident daemon that supervises baro runs and routes work for DeepSeek Harness."""

__version__ = "0.2.0"
