"""The one error that is shown to users without a traceback."""


class InputError(ValueError):
    """Something that the user gave is wrong. The message names the file, the row if any, and the remedy."""
