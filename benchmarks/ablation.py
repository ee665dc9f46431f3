"""Rerun the paper's ablation at equal budget, and its comparison with the two baselines.

    python benchmarks/ablation.py VIDEOS --benchmark tapvid-davis [--data PATH] [--minutes M]
        [--seed S] [--only VARIANT]...

Every variant trains from scratch for the same time. Run it again to resume. DINO-track needs the
`dino` extra.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import yaml

from cyctrack.model.weights import shipped_weights

VARIANTS = {
    "full": {},
    "no higher-order cycles": {"cycles": {"higher_order": 0}, "long_cycles": {"batch": 0}},
    "no cycles": {"cycles": {"pair": 0, "higher_order": 0}, "long_cycles": {"batch": 0}},
    "no census": {"cycles": {"census": 0}},
    "no visibility mask": {"cycles": {"visibility": 0}},
    "no known warps": {"scenes": {"batch": 0}, "cycles": {"every": 1, "batch": 2}},
    "self-supervised RAFT": yaml.safe_load(
        (shipped_weights().parent / "baselines/census-raft.yaml").read_text()
    ),
}


def cyctrack(*arguments):
    subprocess.run(
        [sys.executable, "-m", "cyctrack", *map(str, arguments)], check=True, stdout=sys.stderr
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--benchmark", default="tapvid-davis")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    parser.add_argument("--only", action="append", choices=[*VARIANTS, "DINO-track"])
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    print("| variant | AJ | position | occlusion |\n|---|---|---|---|")
    for name in arguments.only or [*VARIANTS, "DINO-track"]:
        run = (
            arguments.out
            / f"{name.replace(' ', '-')}-{arguments.minutes:g}min-seed{arguments.seed}".replace(
                ".", "_"
            )
        )
        choice, report = ["--tracker", "dino"], run.with_suffix(".json")
        if name in VARIANTS:
            config = run.with_suffix(".yaml")
            config.write_text(yaml.safe_dump(VARIANTS[name] | {"seed": arguments.seed}))
            begin = "--resume" if (run / "checkpoint.safetensors").exists() else "--from-scratch"
            settings = ["--config", config] if begin == "--from-scratch" else []
            cyctrack(
                "train",
                arguments.videos,
                "--out",
                run,
                "--minutes",
                arguments.minutes,
                begin,
                *settings,
            )
            tracker = "raft" if "RAFT" in name else "cyctrack"
            choice = ["--tracker", tracker, "--weights", run / "weights.safetensors"]
        data = ["--data", arguments.data] if arguments.data else []
        cyctrack("eval", "--benchmark", arguments.benchmark, *data, *choice, "--json", report)
        metrics = json.loads(report.read_text())["metrics"]
        keys = "average_jaccard", "average_pts_within_thresh", "occlusion_accuracy"
        print(f"| {name} |", *(f"{metrics[key]:.1f} |" for key in keys), flush=True)


if __name__ == "__main__":
    main()
