"""Time and peak memory of `mc2f rescore` as the rows grow tenfold. Give it a small bundle."""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from benchmarks.traffic import texts_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("data", type=Path, help="over 1,024 texts, so that none repeats within a chunk")
    parser.add_argument("--rows", type=int, default=100_000)
    arguments = parser.parse_args()
    texts = texts_of(arguments.data)
    for rows in (arguments.rows, 10 * arguments.rows):
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "in.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerow(["id", "text"])
                csv.writer(file).writerows(zip(range(rows), cycle(texts)))
            command = ["rescore", f"{folder}/in.csv", "--out", f"{folder}/out.parquet", "--bundle", arguments.bundle]
            started = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-m", "mc2f", *command]).pid, 0)
            if status:
                raise SystemExit("mc2f rescore failed")
            print(f"{rows} rows: {time.perf_counter() - started:.0f} s, {usage.ru_maxrss / 1000:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
