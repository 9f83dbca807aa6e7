"""The run loop, its journal, and the views of that journal."""
