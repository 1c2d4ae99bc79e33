"""Settle `sampler=auto`, by metering a few steps of each size that it tries."""

from dataclasses import replace

from gnnscale import ops
from gnnscale.config.build import Parts
from gnnscale.config.settings import Choice
from gnnscale.core.disk import DiskRows
from gnnscale.engine.auto import Chooser, Setting
from gnnscale.runtime.meter import Meter
from gnnscale.runtime.resident import MIB

TRIAL_STEPS = 3


def choose_sampler(parts: Parts, meter: Meter) -> tuple[Choice, str]:
    """The first rank's choice, and its reason."""

    def choice_of(setting: Setting) -> Choice:
        candidate = parts.plan.candidates[setting.candidate]
        return replace(candidate, options={**candidate.options, **setting.options})

    def measure(setting: Setting) -> float:
        with meter.phase("prepare"):
            sampler = parts.new_sampler(choice_of(setting))
        with meter.phase("prepare"):
            trial = parts.new_learner(parts.new_network(), sampler)
            home = parts.placement.home
            for step, items in enumerate(sampler.epoch(ops.Key.of(0, device=home))[:TRIAL_STEPS]):
                trial.backward(items, ops.Key.of(step, device=home))
        return meter.last["working"] * MIB

    free = parts.placement.free_bytes()
    if isinstance(table := parts.unlabelled.table, DiskRows) and not parts.config.hardware.on_gpu:
        free -= table.room
    chooser = Chooser(parts.network, parts.unlabelled, free, measure)
    setting, reason = parts.ranks.gather(chooser.choose())[0]
    return choice_of(setting), reason
