"""The objects that the robot has seen, and where they are."""
