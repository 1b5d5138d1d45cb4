"""Telling a stream, whose frames come whatever the node does, from a publisher that waits for each answer."""

_LONGEST_GAP = 1.0  # seconds between two frames of a stream
_LATE = 3.0  # mean gaps after which a stream has ended
_ESTABLISHED = 3  # frames


class Pace:
    """The rhythm of the present run of frames, which a pause ends."""

    def __init__(self) -> None:
        self._began = 0.0
        self._latest = 0.0
        self._frames = 0
        self._overtaken = False

    @property
    def is_stream(self) -> bool:
        return self._overtaken and self._frames >= _ESTABLISHED

    def note(self, now: float, overtakes: bool) -> None:
        """A frame has come. It `overtakes` if the one before is not answered yet."""
        longest = _LONGEST_GAP
        if self._frames >= _ESTABLISHED:
            longest = min(longest, _LATE * (self._latest - self._began) / (self._frames - 1))
        if not self._frames or now - self._latest > longest:
            self._began = now
            self._frames = 0
            self._overtaken = False
        self._latest = now
        self._frames += 1
        self._overtaken |= overtakes
