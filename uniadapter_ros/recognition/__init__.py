"""From observations to the probability of each name."""
