"""Writing the local trace store. `tracing.store` reads it."""
