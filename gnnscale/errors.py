"""The one error that users are meant to see."""


class UserError(Exception):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""


def explain(error: UserError | OSError) -> str:
    if isinstance(error, OSError):
        return f"{error}. Check the path, its permissions and the free disk space."
    return str(error)
