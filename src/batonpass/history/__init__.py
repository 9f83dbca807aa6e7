"""Conversation items, and the rules that keep a list of them valid."""
