"""What can be said of a metric from its name, without torch."""

ERRORS = ("mae", "rmse")


def merit(metric: str | None, score: float) -> float:
    """The score, signed so that higher is better."""
    return -score if metric in ERRORS else score


def is_share(metric: str | None) -> bool:
    """Whether it lies between 0 and 1, and so reads best in percent."""
    return metric not in (*ERRORS, "r2")
