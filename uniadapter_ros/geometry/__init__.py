"""Clouds, poses, boxes, planes and the computations on points that the other parts share."""
