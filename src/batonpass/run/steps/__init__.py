"""The steps that the loop takes. Each reads the journal, acts, and appends what happened."""
