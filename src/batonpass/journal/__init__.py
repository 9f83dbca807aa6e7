"""The journal: a run as a list of entries, its views, its events and its stored format."""
