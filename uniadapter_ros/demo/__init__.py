"""The generated room that the demo shows."""
