"""Errors that are the user's to mend. A command prints one as a single line and exits with status 2."""


class InputError(Exception):
    """A file, flag or setting is wrong. The message names the place and the cause."""


class ModelError(InputError):
    """A model folder is missing, corrupt or made for another version."""
