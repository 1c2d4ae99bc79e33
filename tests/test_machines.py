"""Containers, schedulers, and systems without Linux's counters."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import gnnscale
from gnnscale.runtime import limits

from support import small_npz, wait_for

# Stand-ins, which each of the command's processes loads as it starts.
GVISOR = """
import builtins, io, re
real = io.open
def limited(file, *arguments, **options):
    name = str(file)
    if re.fullmatch(r"/proc/(vmstat|\\w+/clear_refs)", name):
        raise FileNotFoundError(name)
    if re.fullmatch(r"/proc/\\w+/status", name):
        return io.StringIO(re.sub(r"(Rss\\w+|VmHWM):.*\\n", "", real(file).read()))
    return real(file, *arguments, **options)
builtins.open = io.open = limited
"""
NO_PROC_OR_GLIBC = """
import builtins, ctypes, io, os
real = io.open
def limited(file, *arguments, **options):
    if str(file).startswith(("/proc", "/sys")):
        raise FileNotFoundError(file)
    return real(file, *arguments, **options)
builtins.open = io.open = limited
del os.posix_fallocate
find = ctypes.CDLL.__getitem__
ctypes.CDLL.__getitem__ = lambda self, name: find(self, "absent" if "mall" in name else name)
"""
HUNGRY = "dataset.nodes=100000", "model.hidden=512", "model.layers=3", "train.max_steps=2"


@pytest.mark.parametrize("system", [GVISOR, NO_PROC_OR_GLIBC], ids=["gVisor", "no proc or glibc"])
def test_training_budgets_and_resume_without_linuxs_counters(cli, monkeypatch, system):
    (cli.folder / "site").mkdir()
    (cli.folder / "site" / "sitecustomize.py").write_text(system)
    monkeypatch.setenv("PYTHONPATH", str(cli.folder / "site"), prepend=os.pathsep)
    budget = "hardware.memory=650MiB"
    result = cli.train(*HUNGRY, budget, "sampler.batch_size=32")
    assert result["environment"]["memory_measured_by"] == "sampled"
    assert 0 < result["peak_memory_mib"]["working"] < result["peak_memory_mib"]["budgeted"] < 650
    assert not cli("resume", "run", "train.max_steps=3").stderr
    assert "more than hardware.memory" in cli(*HUNGRY, budget, "sampler=full").stderr


def machine(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(limits, "PROC", tmp_path / "proc")
    monkeypatch.setattr(limits, "CGROUPS", tmp_path / "cgroup")


@pytest.mark.parametrize(
    ("files", "size", "cores"),
    [
        ({}, None, None),
        ({"cgroup/memory.max": 900, "cgroup/cpu.max": "150000 100000"}, 900, 2),
        (
            {
                "proc/self/cgroup": "0::/slurm/job_7/step_0",
                "cgroup/slurm/job_7/step_0/memory.max": "max",
                "cgroup/slurm/job_7/step_0/cpu.max": "max 100000",
                "cgroup/slurm/job_7/memory.max": 500,
                "cgroup/slurm/memory.max": 800,
                "cgroup/slurm/job_8/memory.max": 1,
            },
            500,
            None,
        ),
        (
            {
                "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/job:7\n0::/",
                "cgroup/memory/memory.limit_in_bytes": 9223372036854771712,
                "cgroup/memory/job:7/memory.limit_in_bytes": 700,
                "cgroup/cpu/cpu.cfs_quota_us": 300000,
                "cgroup/cpu/cpu.cfs_period_us": 100000,
            },
            700,
            3,
        ),
    ],
)
def test_a_limit_is_found_in_the_processs_group_or_above(tmp_path, monkeypatch, files, size, cores):
    machine(tmp_path, monkeypatch, files)
    assert (limits.granted_bytes(), limits.granted_cores()) == (size, cores)


def test_slurms_grant_is_the_default_budget_and_threads(cli, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "500")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    environment = cli.train("dataset=karate", "train.epochs=1")["environment"]
    assert (environment["budget_mib"], environment["threads"]) == (500, 1)
    assert "500 MiB that this job is granted" in cli(*HUNGRY, "sampler=full").stderr


@pytest.mark.slow
def test_compiling_counts_against_no_budget_and_needs_no_wide_registers(cli, monkeypatch):
    """One test, since each would take a minute to compile."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cli.folder / "kernels"))
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    monkeypatch.setenv("NUMBA_CPU_FEATURES", "")
    done = cli("dataset=karate", "hardware.memory=320MiB", "hydra.run.dir=run")
    assert (done.stdout.count("Compiling"), done.stderr) == (1, "")
    tests = Path(__file__).with_name("test_ops.py")
    command = [sys.executable, "-m", "pytest", "-q", tests, "-k", "convolve or groups or attend"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_changed_helper_leaves_no_stale_kernel(tmp_path, monkeypatch):
    from gnnscale.ops.cpu import compiled

    ops = Path(gnnscale.__file__).with_name("ops")
    shutil.copytree(ops, tmp_path / "ops", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(compiled, "SOURCES", tmp_path / "ops" / "cpu")
    before = compiled.kernel_folder()
    (tmp_path / "ops" / "cpu" / "hashing.py").write_text("")
    assert compiled.kernel_folder() != before


def test_a_requeued_job_resumes(cli):
    """submitit requeues a job by running its pickled call again."""
    settings = "dataset.nodes=3000", "train.epochs=200", "train.patience=null", "hardware.threads=1"
    sweep = cli.start(
        "-m",
        "hydra/launcher=submitit_local",
        *settings,
        "hydra.sweep.dir=sweep",
        start_new_session=True,
    )
    run = cli.folder / "sweep" / "0"
    wait_for((run / "state.pt").exists)
    family = psutil.Process(sweep.pid).children(recursive=True)
    for process in [sweep, *family]:
        process.send_signal(signal.SIGKILL)
    sweep.communicate()
    (call,) = (cli.folder / "sweep").glob(".submitit/*/*_submitted.pkl")
    again = f"import pickle; pickle.load(open({str(call)!r}, 'rb')).result()"
    environment = os.environ | {"SUBMITIT_LOCAL_JOB_ID": "1", "SUBMITIT_EXECUTOR": "local"}
    done = subprocess.run(
        [sys.executable, "-c", again],
        cwd=cli.folder,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert "Resuming after epoch" in done.stdout, done.stderr
    assert cli.result(run)["epochs"] == 200


@pytest.mark.parametrize("setting", ["-m", "hardware.processes=2"])
def test_torchrun_refuses_what_would_hang(cli, monkeypatch, setting):
    for name, value in {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    done = cli(setting, "dataset=karate")
    assert (done.returncode, "torchrun" in done.stderr) == (1, True)


def test_a_sweep_by_hydras_mode_fails_when_its_runs_do(cli):
    done = cli("hydra.mode=MULTIRUN", "train.epochs=0,-1")
    assert (done.returncode, done.stdout.count("1 failed")) == (1, 2)


def test_paths_hold_when_hydra_changes_folder(cli):
    small_npz(cli.folder)
    cli.train("hydra.job.chdir=true", "dataset=files", "dataset.path=graph.npz", "train.epochs=1")


SWEEPER = """
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper

class Scores(BasicSweeper):
    def sweep(self, arguments):
        (runs,) = super().sweep(arguments)
        print([run.return_value for run in runs])
"""


def test_a_sweeper_is_given_each_runs_validation_score(cli, monkeypatch):
    (cli.folder / "hydra_plugins").mkdir()
    (cli.folder / "hydra_plugins" / "scores.py").write_text(SWEEPER)
    monkeypatch.setenv("PYTHONPATH", str(cli.folder), prepend=os.pathsep)
    sweeper = "hydra.sweeper._target_=hydra_plugins.scores.Scores"
    done = cli("-m", sweeper, "dataset=karate", "train.epochs=2,0", "hydra.sweep.dir=sweep")
    assert str([cli.result("sweep/0")["val"], float("-inf")]) in done.stdout
