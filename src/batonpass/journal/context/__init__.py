"""Stores a durable run's context without its private values, and restores it."""
