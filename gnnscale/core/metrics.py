"""What can be said of a metric from its name, without torch."""

ERRORS = ("mae", "rmse")
_NAMES = {
    **{name: name.upper() for name in (*ERRORS, "mrr")},
    **{"r2": "R²", "roc_auc": "ROC-AUC", "average_precision": "average precision"},
    **{"macro_f1": "macro-F1", "micro_f1": "micro-F1"},
}


def merit(metric: str | None, score: float) -> float:
    """The score, signed so that higher is better."""
    return -score if metric in ERRORS else score


def is_share(metric: str | None) -> bool:
    """Whether it lies between 0 and 1, and so reads best in percent."""
    return metric not in (*ERRORS, "r2")


def name_of(metric: str | None) -> str:
    """As it is written in prose."""
    return _NAMES.get(metric or "score", metric or "score").replace("ndcg", "NDCG")


def title_of(metric: str | None) -> str:
    return name_of(metric) + (" (%)" if is_share(metric) else "")
