"""From sensor data to prepared objects: decode, split, segment, orient, sample, box, track."""
