"""Errors whose message is written for the user."""


class UniAdapterError(ValueError):
    """A problem with the user's input. The message names the cause."""


class SettingError(UniAdapterError):
    """A setting is unknown, of the wrong type or out of range."""


class CloudError(UniAdapterError):
    """A point cloud is malformed or past a limit."""


class ModelError(UniAdapterError):
    """A model cannot be found, loaded or run."""


class StorageError(UniAdapterError):
    """A cache or bundle cannot be read or written."""


class NoSuchObject(UniAdapterError):
    """An id is neither tracked nor remembered."""
