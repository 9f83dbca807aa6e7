"""What follows a journal as it grows: the session, the run store, the trace and live readers."""
