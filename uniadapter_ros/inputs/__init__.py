"""From messages, files and bags to frames of clouds."""
