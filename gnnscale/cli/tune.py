"""`gnnscale tune OVERRIDES`: search for the best settings, and test the winner."""

import os
import shutil
import time
from pathlib import Path

from gnnscale.cli.running import conclude, resume
from gnnscale.config import overrides
from gnnscale.config.groups import key_of
from gnnscale.config.settings import parse
from gnnscale.errors import UserError
from gnnscale.jobs.launch import Launcher, torchrun_rank
from gnnscale.runs.search import Record, SearchFolder
from gnnscale.runtime.console import say

HELP = """\
usage: gnnscale tune [GROUP=CHOICE ...] [KEY=VALUE ...] [tune.minutes=10] [tune.trials=N]

Search the model, its settings and the sampler by validation, and test only the winner.
hydra.run.dir ends as the winner's run, with the trials beside it.

  model=gcn model.hidden=64                     fix a key
  model=sage,gat  'model.layers=range(2,6)'     choose among values
  'train.lr=tag(log,interval(0.001,0.05))'      search an interval
"""


def main(arguments: list[str]) -> None:
    if "--help" in arguments or "-h" in arguments:
        print(HELP, end="")
        return
    if torchrun_rank() is not None:
        raise UserError("A search cannot run under torchrun. Use hardware.processes.")
    places = [word for word in arguments if key_of(word) == "hydra.run.dir"]
    words = [word for word in arguments if word not in places]
    path = overrides.run_directory(places[-1]) if places else overrides.new_directory()
    search(SearchFolder(Path(path).absolute()), Record(words, str(Path.cwd())))


def go_on(folder: SearchFolder, changes: list[str]) -> None:
    record = folder.read()
    if changes:
        if not all(key_of(word).startswith(("tune.", "hardware.")) for word in changes):
            raise UserError(
                "Only tune.* and hardware.* can be changed for a search. Remove the rest."
            )
        from gnnscale.tuning.request import Request

        record.arguments += changes
        request = Request.parse(record.arguments)
        parse(request.tree(request.values()))
        with folder.run.claimed():
            folder.write(record)
    if Path(record.started_in).is_dir():  # its arguments may name files from there
        os.chdir(record.started_in)
    search(folder, record)


def search(folder: SearchFolder, record: Record) -> None:
    began = time.monotonic()
    from gnnscale.tuning.request import Request
    from gnnscale.tuning.search import Search

    request = Request.parse(record.arguments)
    parse(request.tree(request.values()))
    folder.path.mkdir(parents=True, exist_ok=True)
    with folder.run.claimed():
        record = _earlier(folder, record) or record
        if record.winner is None:
            try:
                Search(request, folder, record, began).run()
            except KeyboardInterrupt:
                say(f"To go on: gnnscale resume {folder.path}")
                raise
            except UserError:  # nothing was learned, and the directory is free for another try
                shutil.rmtree(folder.trials, ignore_errors=True)
                folder.record.unlink(missing_ok=True)
                raise
    searched = f"{len(record.trials)} trials in {record.seconds:,.0f} s"
    say(f"\nAfter {searched}, trial {record.winner} is the winner, and is tested.", "bold cyan")
    result = resume(folder.run, [], Launcher(forks=True))
    if result.status == "finished":
        _show_what_mattered(record)
    conclude(result, folder.run, alone=True)


def _earlier(folder: SearchFolder, record: Record) -> Record | None:
    """The same search, if it was begun here. Anything else is left alone."""
    if folder.record.exists():
        earlier = folder.read()
        if (earlier.arguments, earlier.started_in) != (record.arguments, record.started_in):
            raise UserError(
                f"{folder.path} already holds another search. Choose another directory"
                + (", or go on with gnnscale resume." if earlier.winner is None else ".")
            )
        return earlier
    folder.run.check_is_free()
    for path in (folder.trials, folder.table):
        if path.exists():
            raise UserError(
                f"{folder.path} holds a {path.name} that a search would replace. Choose another "
                "directory, or move it."
            )
    folder.run.result.unlink(missing_ok=True)
    return None


def _show_what_mattered(record: Record) -> None:
    assert record.winner is not None
    settings = dict(record.trials[record.winner].settings)
    if settings.get("sampler", "neighbor") != "neighbor":
        settings.pop("sampler.fanouts", None)
    width = max(map(len, settings), default=0)
    say(f"\n{'key':{width}}  {'winner':10}  mattered", "bold")
    for key in sorted(settings, key=lambda key: -record.importances.get(key, -1)):
        share = f"{record.importances[key]:8.0%}" if key in record.importances else ""
        say(f"{key:{width}}  {overrides.spelled(settings[key]):10}  {share}".rstrip())
    say("")
