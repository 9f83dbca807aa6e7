"""Errors, usage, JSON and the HTTP transport: what every other layer stands on."""
