"""Learning-rate schedules: each maps the share of a run that is done to a factor of the rate."""

import math

WARM_UP = 0.3  # the share of one cycle over which the rate rises


def cosine(done: float) -> float:
    """Loshchilov and Hutter, 2017, without restarts."""
    return (1 + math.cos(math.pi * min(done, 1))) / 2


def one_cycle(done: float) -> float:
    """Smith and Topin, 2019: up from a 25th of the rate, then down to nothing."""
    if done < WARM_UP:
        return 1 - (1 - 1 / 25) * cosine(done / WARM_UP)
    return cosine((done - WARM_UP) / (1 - WARM_UP))


SCHEDULES = {"cosine": cosine, "one_cycle": one_cycle}
