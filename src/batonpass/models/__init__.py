"""The model interface, and one adapter for each wire format."""
