"""The files of a bag: one module a kind of storage, behind the interface in `part.py`."""
