"""A program that prints a LAZ file's point records. On a damaged file, lazrs can abort its whole process."""

import sys

import laspy

if __name__ == "__main__":
    with laspy.open(sys.argv[1], laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as reader:
        sys.stdout.buffer.write(reader.read_points(reader.header.point_count).array.tobytes())
