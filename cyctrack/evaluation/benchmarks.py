"""The benchmarks by name: where each one's data comes from, and how it is laid out."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from cyctrack.errors import InputError
from cyctrack.evaluation import point_data
from cyctrack.evaluation.downloads import cache_folder, download
from cyctrack.evaluation.synthetic import synthetic_videos

TAPNET = "https://storage.googleapis.com/dm-tapnet"


class Benchmark(NamedTuple):
    masks: bool = False
    pickles: str = ""
    """The pattern of its official pickles' names."""
    url: str = ""
    to_fetch: str = ""
    """What the user must get by hand; `{folder}` is where it goes."""


BENCHMARKS = {
    "tapvid-davis": Benchmark(pickles="tapvid_davis*.pkl", url=f"{TAPNET}/tapvid_davis.zip"),
    "tapvid-rgb-stacking": Benchmark(
        pickles="tapvid_rgb_stacking*.pkl", url=f"{TAPNET}/tapvid_rgb_stacking.zip"
    ),
    "robotap": Benchmark(pickles="robotap_split*.pkl", url=f"{TAPNET}/robotap/robotap.zip"),
    "tapvid-kinetics": Benchmark(
        pickles="*_of_*.pkl",
        url=f"{TAPNET}/tapvid_kinetics.zip",
        to_fetch="the public archive has labels only. Fetch the Kinetics-700-2020 validation clips "
        "(https://github.com/cvdfoundation/kinetics-dataset) and put them anywhere under {folder}, "
        "named ID_START_END.mp4; or put the official *_of_0010.pkl shards there",
    ),
    "synthetic": Benchmark(),
    "custom": Benchmark(
        to_fetch="give --data a folder of videos, each beside a CSV "
        "of the same name with id,frame,x,y,visible"
    ),
    "davis": Benchmark(
        masks=True,
        url="https://data.vision.ee.ethz.ch/csergi/share/davis/DAVIS-2017-trainval-480p.zip",
    ),
    "youtube-vos": Benchmark(
        masks=True,
        to_fetch="it has no public archive. Register at https://youtube-vos.org/dataset/vos/, "
        "fetch valid.zip, and unzip it so that {folder}/valid/meta.json exists",
    ),
}


def get_benchmark(name: str) -> Benchmark:
    if name not in BENCHMARKS:
        raise InputError(f"unknown benchmark '{name}': choose from {', '.join(BENCHMARKS)}")
    return BENCHMARKS[name]


def no_data(name: str, folder: Path) -> InputError:
    benchmark = BENCHMARKS[name]
    advice = benchmark.to_fetch.format(folder=folder) or f"unzip {benchmark.url} there"
    return InputError(f"no {name} videos in {folder}: {advice}")


def locate(name: str, data: Path | None, report: Callable[[int, int | None], None]) -> Path:
    """`data`, or else the benchmark's folder in the cache, which is downloaded if it can be."""
    if data is not None:
        if not data.exists():
            raise InputError(f"{data}: no such file or folder")
        return data
    folder = cache_folder() / name
    if name != "synthetic" and not any(folder.glob("[!.]*")):
        if not BENCHMARKS[name].url:
            raise no_data(name, folder)
        download(BENCHMARKS[name].url, folder, report)
    return folder


def point_entries(name: str, data: Path) -> Iterator[point_data.Entry]:
    if name == "synthetic":
        return synthetic_videos()
    if name == "custom":
        return point_data.own_tracks(data)

    def find(pattern: str) -> list[Path]:
        if data.is_file():
            return [data] if data.suffix == Path(pattern).suffix else []
        return sorted(path for path in data.rglob(pattern) if not path.name.startswith("."))

    if files := find(BENCHMARKS[name].pickles):
        return point_data.pickled(files)
    if name == "tapvid-kinetics" and (tables := find("tapvid_kinetics.csv")):
        return point_data.kinetics_csv(tables[0], data.parent if data.is_file() else data)
    raise no_data(name, data)
