"""Sessions: the four-method protocol, its stores, and what can be done with a conversation."""
