"""Text that a spreadsheet would run as a formula."""

import re

FORMULA = r"^[=+\-@\t\r]"
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def inert(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) and not re.match(NUMBER, text) else text
