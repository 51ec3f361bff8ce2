"""Times `ipslt binarize` beside copying the same .npy files, and how soon training starts on the result.

python -m benchmarks.binarize [--clips 8257] [--width 1024]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BIN = Path(sys.executable).parent


def write_corpus(folder: Path, clips: int, width: int) -> None:
    """PHOENIX's spread of lengths: 115 frames and 14 words on average."""
    rng = np.random.default_rng(0)
    frames = rng.standard_normal((1000, width), np.float32)
    (folder / "features").mkdir()
    rows = ["id\ttext"]
    for number, length in enumerate(rng.gamma(5.5, 115 / 5.5, clips).clip(16, 475).astype(int)):
        np.save(folder / "features" / f"clip{number}.npy", frames[number % 500 :][:length])
        rows.append(f"clip{number}\t" + " ".join(f"w{word % 2900}" for word in rng.zipf(1.2, length // 8)))
    (folder / "train.tsv").write_text("\n".join(rows))


def timed(*command: object, until: str = "\0") -> tuple[float, float]:
    """Seconds until the command ends with its output on disk, or prints `until`; and its peak memory in MB."""
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True)
    if any(until in line for line in process.stdout):
        process.kill()
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) > 0:
        sys.exit(f"{command[0]} failed")
    os.sync()
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=8257)
    parser.add_argument("--width", type=int, default=1024)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_corpus(folder, args.clips, args.width)
        inputs = ["--train", folder / "train.tsv", "--features", folder / "features"]
        copies, runs = [], []
        for _ in range(2):
            shutil.rmtree(folder / "data", ignore_errors=True)
            copies.append(timed("cp", "-r", "--reflink=never", folder / "features", folder / "copy")[0])
            shutil.rmtree(folder / "copy")
            runs.append(timed(BIN / "ipslt", "binarize", *inputs, "--out", folder / "data"))
        plugin = ["--user-dir", "ipslt_fairseq", "--task", "sign_to_text", "--arch", "ip_slt_tiny"]
        start, _ = timed(BIN / "fairseq-train", folder / "data", *plugin, "--save-dir", folder, until="Start iterating")
    seconds, memory = min(runs)
    print(f"copy {min(copies):.1f} s | binarize {seconds:.1f} s ({seconds / min(copies):.2f}x), {memory:.0f} MB")
    print(f"training starts after {start:.1f} s")


if __name__ == "__main__":
    main()
