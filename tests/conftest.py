import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import forked
import pytest
from hypothesis import settings

if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"

# Two workers share the cores, and a thread that spins would hold one of them up.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    if item.get_closest_marker("interpreted") and "TRITON_INTERPRET" not in os.environ:
        pytest.skip("the kernels are compiled for the GPU here, so the gpu tests cover them")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["GNNSCALE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def public_data():
    folder = Path(os.environ.get("GNNSCALE_DATA", "")).absolute()
    if not (folder / "planetoid").exists():
        pytest.skip("set GNNSCALE_DATA to a folder with the public sample graphs")
    return folder


class Command:
    """The gnnscale command, run in a scratch folder."""

    def __init__(self, folder):
        self.folder = folder

    def start(self, *arguments, **options):
        command = [sys.executable, "-P", "-m", "gnnscale", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, text=True, **pipes, **options)

    def __call__(self, *arguments, **options):
        if arguments[:1] == ("predict",) and not options:  # the Python interface starts it afresh
            done = forked.run(arguments, self.folder)
        else:
            process = self.start(*arguments, **options)
            outputs = process.communicate(timeout=600)
            done = subprocess.CompletedProcess(arguments, process.returncode, *outputs)
        assert "Traceback" not in done.stdout + done.stderr
        return done

    def train(self, *arguments, name="run"):
        done = self(*arguments, f"hydra.run.dir={name}")
        assert done.returncode == 0, done.stderr
        return self.result(name)

    def sweep(self, *arguments, name="sweep"):
        done = self("-m", *arguments, f"hydra.sweep.dir={name}")
        assert done.returncode == 0, done.stderr
        return self.results(name)

    def result(self, name):
        return json.loads((self.folder / name / "result.json").read_text())

    def results(self, name):
        runs = [path for path in (self.folder / name).iterdir() if path.is_dir()]
        return [self.result(run) for run in sorted(runs, key=lambda run: int(run.name))]


@pytest.fixture
def cli(tmp_path):
    return Command(tmp_path)
