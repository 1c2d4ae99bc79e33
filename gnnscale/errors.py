"""The one error that users are meant to see, and their warnings."""

NOTES_VARIABLE = "GNNSCALE_NOTES"  # names a file for a command's notes, a line each


class UserError(Exception):
    """Bad input. The message names the cause and the fix, and is shown without a traceback."""


def explain(error: UserError | OSError) -> str:
    if isinstance(error, OSError):
        return f"{error}. Check the path, its permissions and the free disk space."
    return str(error)


class Note(UserWarning):
    """What a command would point out, where it is called from Python."""


class Caveat(str):
    """A reader's note that says what it left out, or could not check. It is shown as a warning."""


def reworded(note: str, text: str) -> str:
    """The text, which is a caveat if the note is."""
    return Caveat(text) if isinstance(note, Caveat) else text
