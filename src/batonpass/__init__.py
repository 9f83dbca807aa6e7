"""A multi-agent SDK."""
