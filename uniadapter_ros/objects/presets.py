"""The scales of raw scenes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """The lengths, in metres, by which a raw scene is segmented."""

    thickness: float  # of the support plane, noise included
    link: float  # points this close belong together
    smallest: float  # object diagonals
    largest: float


TABLETOP = Preset(0.01, 0.012, 0.04, 0.8)
ROOM = Preset(0.03, 0.04, 0.15, 3.5)
OUTDOOR = Preset(0.3, 0.5, 0.8, 25.0)
PRESETS = {"tabletop": TABLETOP, "room": ROOM, "outdoor": OUTDOOR}
