"""Finding and talking to the backend."""
