"""Plumbing that knows nothing of clouds or classes."""
