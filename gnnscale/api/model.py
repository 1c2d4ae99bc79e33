"""A trained run that stays in the caller's process."""

import shutil
import tempfile
import threading
import warnings
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from gnnscale.api import tables as in_memory
from gnnscale.errors import Note, UserError

if TYPE_CHECKING:
    import pyarrow

    from gnnscale.serving.request import Question

Pairs = Any  # a file, a table, or a list of pairs of ids

# The kernels share their scratch arrays and their threads, so one call computes at a time.
_computing = threading.RLock()


def load(run: str | Path, *overrides: str, **tables: Any) -> "Model":
    """A run's best weights on its own graph, or on the one that the overrides or tables give."""
    return Model(run, *overrides, **tables)


class _Scratch:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="gnnscale-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _forget(store: Path, lease: IO[bytes]) -> None:
    from gnnscale.store.pruning import remove_if_unused

    lease.close()
    remove_if_unused(store)


class Model:
    """Its methods return what the commands of their names write. Any thread may call them."""

    def __init__(self, run: str | Path, *overrides: str, **tables: Any) -> None:
        in_memory.check_texts(overrides)
        if not isinstance(run, str | Path):
            raise UserError('Give the run by its directory, such as result["directory"].')
        self.directory = Path(run).absolute()
        self._scratch = _Scratch()
        self._borrowed: list[_Scratch] = []  # of earlier models, whose tables this one reads
        self._changes = changes = [*overrides, *in_memory.saved(self._scratch.path, tables)]
        with _as_a_guest():
            import torch

            from gnnscale.serving.request import Request
            from gnnscale.serving.trained import Trained

            request = Request.of(self.directory, changes)
            on_gpu = request.config.hardware.on_gpu
            if on_gpu and not torch.cuda.is_available():
                raise UserError("hardware=cuda needs an NVIDIA GPU, and found none. Remove it.")
            self._trained = Trained(request, torch.device("cuda" if on_gpu else "cpu"))
            with torch.random.fork_rng(devices=[]):
                self._trained.load()
            with torch.no_grad():
                self._trained.keep_answers()
        stored = self._trained.parts.stored
        self._id_types = in_memory.id_types(stored.schema)
        if any(self._scratch.path.iterdir()):  # nothing can ask for this prepared graph again
            weakref.finalize(self, _forget, cast(Path, stored.store), cast(IO[bytes], stored.lease))

    def with_graph(self, *overrides: str, **tables: Any) -> "Model":
        """The same weights on a newer graph. This model goes on answering for its own."""
        in_memory.check_texts(overrides)
        keys = {word.partition("=")[0].removeprefix("dataset.") for word in overrides}
        is_whole = not {"path", "data", "tables"}.isdisjoint([*keys, *tables])
        kept = [word for word in self._changes if not (is_whole and word.startswith("dataset"))]
        model = Model(self.directory, *kept, *overrides, **tables)
        model._borrowed = [] if is_whole else [self._scratch, *self._borrowed]
        return model

    def predict(
        self,
        nodes: Iterable[object] | None = None,
        *,
        embeddings: bool = False,
        top: int | None = None,
        pairs: Pairs | None = None,
        time: object = None,
    ) -> "pyarrow.Table":
        import pyarrow as pa

        from gnnscale.serving.prediction import predictions

        trained = self._trained
        with _as_a_guest():
            question = question_of(self._scratch.path, nodes, embeddings, top, pairs, time)
            question.check_for_prediction(trained.subject)
            table = pa.concat_tables(predictions(trained, question))
        return in_memory.with_id_types(table, trained.schema, self._id_types)

    def evaluate(self, *, pairs: Pairs | None = None, all: bool = False) -> dict[str, Any]:
        from gnnscale.serving.scoring import scores

        with _as_a_guest():
            return scores(self._trained, question_of(self._scratch.path, pairs=pairs), all)

    def explain(
        self,
        nodes: Iterable[object] | None = None,
        *,
        pairs: Pairs | None = None,
        split: str | None = None,
        top: int | None = None,
        time: object = None,
    ) -> "pyarrow.Table":
        from gnnscale.serving.explanation import explanation

        with _as_a_guest():
            question = question_of(self._scratch.path, nodes, False, top, pairs, time)
            table = explanation(self._trained, question, split)
        return in_memory.with_id_types(
            table, self._trained.schema, self._id_types if question.nodes else {}
        )


def question_of(
    scratch: Path,
    nodes: Iterable[object] | None = None,
    embeddings: bool = False,
    top: int | None = None,
    pairs: Pairs | None = None,
    time: object = None,
) -> "Question":
    from gnnscale.serving.request import Question

    if nodes is not None:
        is_one = isinstance(nodes, str) or not isinstance(nodes, Iterable)
        listed: Any = [nodes] if is_one else nodes
        nodes = listed.tolist() if hasattr(listed, "tolist") else list(listed)
        if getattr(listed, "ndim", 1) > 1 or any(isinstance(node, bool) for node in nodes):
            raise UserError("nodes= takes a list or column of ids, and not a table or a mask.")
    rows = getattr(pairs, "tolist", lambda: pairs)()  # an array's
    if isinstance(rows, list | tuple):
        if not rows or any(not isinstance(row, list | tuple) or len(row) != 2 for row in rows):
            raise UserError("pairs= takes a table, or a list such as [(source, target), ...].")
        pairs = {name: [str(row[n]) for row in rows] for n, name in enumerate(("source", "target"))}
    return Question(
        None if nodes is None else list(map(str, nodes)),
        embeddings,
        top,
        None if pairs is None else in_memory.save_table(scratch / "pairs.parquet", pairs),
        None if time is None else str(time),
    )


@contextmanager
def _as_a_guest() -> Iterator[None]:
    """Compute quietly in fp32, with the caller's threads, and leave torch as it was."""
    import torch

    from gnnscale.runtime.console import quietly

    with _computing, quietly() as notes, ExitStack() as stack:
        threads = torch.get_num_threads()
        stack.enter_context(torch.inference_mode(False))
        if torch.is_autocast_enabled("cpu"):
            stack.enter_context(torch.autocast("cpu", enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if (dtype := torch.get_default_dtype()) != torch.float32:
            torch.set_default_dtype(torch.float32)
            stack.callback(torch.set_default_dtype, dtype)
        from gnnscale.ops.startup import follow_threads

        follow_threads(threads)
        yield
    for note in notes:
        warnings.warn(note, Note, stacklevel=4)
