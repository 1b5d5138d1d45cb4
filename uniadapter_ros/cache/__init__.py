"""What was learned and taught, in memory and on disk."""
