"""From a frame to an observation of each object in it."""
