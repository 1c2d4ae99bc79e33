"""The command in a process that is forked with torch loaded, which saves most of its start."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["gnnscale.jobs.preload", "pyarrow.compute", "pyarrow.csv"])


def run(arguments, folder):
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("out", "err")]
        words = list(map(str, arguments))
        process = CONTEXT.Process(target=_main, args=(words, folder, dict(os.environ), outputs))
        process.start()
        process.join(600)
        process.kill()
        return subprocess.CompletedProcess(words, process.exitcode, *map(Path.read_text, outputs))


def _main(arguments, folder, environment, outputs):
    from gnnscale.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    sys.argv[1:] = arguments
    main()
