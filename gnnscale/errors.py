"""The one error that users are meant to see."""


class UserError(Exception):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""
