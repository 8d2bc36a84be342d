"""Errors that a command prints as a plain message, with no traceback."""


class InputError(Exception):
    """A file, flag or setting is wrong. The message names the place and the cause. The exit status is 2."""


class RunError(RuntimeError):
    """The work failed, through no fault in the input. A command exits with status 1."""


class ModelError(InputError):
    """A model folder is missing, corrupt or made for another version."""
