"""Build a wheel, install it outside the checkout, and check a run and a sweep over the samplers."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent


def install(scratch):
    source, target = scratch / "source", scratch / "installed"
    leave = shutil.ignore_patterns(".*", "outputs", "build", "*.egg-info", "__pycache__")
    shutil.copytree(CHECKOUT, source, ignore=leave)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", target, source], check=True)
    for folder, place in (("gnnscale", "gnnscale"), ("conf", "gnnscale/conf")):
        for path in (CHECKOUT / folder).rglob("*"):
            if path.suffix in (".py", ".yaml", ".html"):
                packed = target / place / path.relative_to(CHECKOUT / folder)
                assert packed.exists(), f"the wheel lacks {path}"
    return target


def main(scratch):
    target = install(scratch)
    environment = os.environ | {"PYTHONPATH": str(target), "GNNSCALE_CACHE": str(scratch / "cache")}

    def gnnscale(*arguments):
        command = [target / "bin" / "gnnscale", *arguments]
        subprocess.run(command, cwd=scratch, env=environment, check=True, stdout=subprocess.DEVNULL)

    samplers = [path.stem for path in (CHECKOUT / "conf" / "sampler").glob("*.yaml")]
    gnnscale()
    gnnscale("-m", f"sampler={','.join(samplers)}", "dataset.nodes=4000", "train.epochs=30")
    results = [json.loads(path.read_text()) for path in scratch.glob("outputs/**/result.json")]
    assert len(results) == 1 + len(samplers)
    for result in results:
        print(f"{result['sampler']['name']:16} test {result['test']:.3f}")
        assert result["status"] == "finished"
        assert result["test"] > 0.5  # a node's own features give under 0.3
        assert 0 < result["peak_memory_mib"]["working"] < result["peak_memory_mib"]["host"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
