"""SLEAP's and DeepLabCut's files, written and loaded by their own libraries."""

import pickle
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import sleap_io

import cyctrack
from cyctrack import InputError, TrackResult
from cyctrack.data.marks import split_name
from cyctrack.io import extras
from cyctrack.io.points.reading import read_marks

pytestmark = pytest.mark.filterwarnings("ignore")
SIZE = (160, 100)
NAN = float("nan")


def read(path, **options):
    marks = read_marks(Path(path), SIZE, **options)
    return sorted((m.name, m.frame, *((m.x, m.y) if m.visible else ["hidden"])) for m in marks)


@pytest.fixture
def result():
    tracks = np.array([[[x + 2 * t, 40.5] for t in range(3)] for x in (20.5, 70.5, 120.5)], "f")
    confidence = np.array([[1, 0.875, 0.875], [1, 0.875, 0.125], [1, 0.875, 0.875]], "f")
    return TrackResult(
        tracks,
        confidence > 0.5,
        confidence,
        np.array(["m2/nose", "m2/尾", "m1/nose"]),
        np.column_stack([[0] * 3, tracks[:, 0]]).astype("f"),
        np.arange(3),
        np.arange(3) / 25,
        SIZE,
    )


def test_the_first_slash_divides_individual_and_part():
    names = ["m1/nose", "nose", "m1/ear/left", "/nose", "m1/"]
    expected = [("m1", "nose"), (None, "nose"), ("m1", "ear/left"), (None, "/nose"), (None, "m1/")]
    assert list(map(split_name, names)) == expected


@pytest.mark.parametrize("name", ["t.dlc.csv", "t.dlc.h5", "t.slp", "t.analysis.h5"])
def test_movement_finds_each_individuals_parts(result, name):
    from movement.io import load_poses

    cyctrack.export(result, name)
    poses = (load_poses.from_dlc_file if "dlc" in name else load_poses.from_sleap_file)(name)
    _, _, part, individual = poses.position.dims
    assert poses[individual].values.tolist() == ["m2", "m1"]
    assert poses[part].values.tolist() == ["nose", "尾"]
    found = poses.position.values.transpose(3, 2, 0, 1).reshape(4, 3, 2)
    assert np.allclose(found[:3][result.visible], result.tracks[result.visible] - 0.5)
    assert np.isnan(found[3]).all()
    assert np.isnan(found[1, 2]).all() == ("dlc" not in name)
    assert poses.confidence.values[1, 0, 1] == 0.875


@pytest.mark.parametrize("name", ["t.dlc.csv", "t.h5", "t.slp", "t.analysis.h5", "t.napari.csv"])
def test_exports_read_back_as_their_visible_positions(result, name):
    result = replace(result, frames=result.frames + 5)
    cyctrack.export(result, name)
    ids = ["0", "1", "2"] if "napari" in name else result.ids.tolist()
    seen = zip(*np.nonzero(result.visible), strict=True)
    assert read(name) == sorted((ids[n], t + 5, *result.tracks[n, t]) for n, t in seen)


def test_points_of_no_individual(result):
    cyctrack.export(replace(result, ids=np.array(["a", "b", "c"])), "t.slp", video="v.mp4")
    labels = sleap_io.load_slp("t.slp", open_videos=False)
    assert (labels.tracks, labels.skeleton.node_names) == ([], ["a", "b", "c"])
    assert labels.video.filename == "v.mp4"
    cyctrack.export(replace(result, ids=np.array(["m/a", "corner", "m/b"])), "t.dlc.h5")
    assert pd.read_hdf("t.dlc.h5")["cyctrack", "single", "corner", "x"].tolist() == [70, 72, 74]


def labelled(index, coords=("x", "y")):
    levels = {"scorer": ["me"], "individuals": ["m1"], "bodyparts": ["尾", "ear"], "coords": coords}
    columns = pd.MultiIndex.from_product(list(levels.values()), names=list(levels))
    table = pd.DataFrame([[1, 2, NAN, NAN], [3, 4, 5, 6]], index, columns, float)
    return table.astype({columns[1]: int})


IMAGES = [("labeled-data", "v", "img020.png"), ("labeled-data", "v", "img100.png")]


@pytest.mark.parametrize(
    ("index", "layout"),
    [
        ([20, 100], "table"),
        ([20, 100], "fixed"),
        (["\\".join(image) for image in IMAGES], "table"),
        (pd.MultiIndex.from_tuples(IMAGES), "fixed"),
    ],
)
def test_deeplabcut_h5_as_pandas_writes_it(index, layout):
    labelled(index).to_hdf("labels.h5", key="df_with_missing", format=layout)
    expected = [("m1/ear", 100, 5.5, 6.5), ("m1/尾", 20, 1.5, 2.5), ("m1/尾", 100, 3.5, 4.5)]
    assert read("labels.h5") == expected


def test_a_pickle_in_an_h5_is_never_run():
    class Touch:
        def __reduce__(self):
            return open, ("ran", "w")

    labelled([0, 1]).to_hdf("labels.h5", key="df_with_missing", format="table")
    with h5py.File("labels.h5", "r+") as file:
        file["df_with_missing"].attrs["info"] = np.bytes_(pickle.dumps(Touch(), 0))
    with pytest.raises(InputError, match="refused"):
        read("labels.h5")
    assert not Path("ran").exists()


def test_other_and_cut_h5_files_are_named():
    with h5py.File("other.h5", "w") as file:
        file["frames"] = np.zeros(1000)
    with pytest.raises(InputError, match="neither SLEAP"):
        read("other.h5")
    Path("cut.h5").write_bytes(Path("other.h5").read_bytes()[:3000])
    with pytest.raises(InputError, match="not valid SLEAP or DeepLabCut"):
        read("cut.h5")


SKELETON = sleap_io.Skeleton(["nose", "tail"])


def clicked(xy, track=None):
    return sleap_io.Instance.from_numpy(np.array(xy, float), SKELETON, track)


def predicted(xy, scores, track=None):
    return sleap_io.PredictedInstance.from_numpy(np.array(xy, float), SKELETON, scores, 1, track)


def project(*frames):
    """Each frame is a video's path, an index and instances."""
    shape = {"shape": (50, 100, 160, 1)}
    videos = {
        f[0]: sleap_io.Video(f[0], backend_metadata=shape, open_backend=False) for f in frames
    }
    labels = sleap_io.Labels([sleap_io.LabeledFrame(videos[v], i, found) for v, i, found in frames])
    sleap_io.save_slp(labels, "p.slp")
    return labels


def test_sleap_labels_come_before_predictions():
    a, b = sleap_io.Track("a"), sleap_io.Track("b")
    project(
        ("v.mp4", 2, [clicked([[1, 2], [3, 4]], a), predicted([[9, 9], [8, 8]], [0.9, 0.2], b)]),
        ("v.mp4", 3, [predicted([[7, 7], [7, 7]], [1, 1], a)]),
        ("v.mp4", 7, [clicked([[5, 6], [NAN, NAN]], a)]),
    )
    assert read("p.slp") == [
        ("a/nose", 2, 1.5, 2.5),
        ("a/nose", 7, 5.5, 6.5),
        ("a/tail", 2, 3.5, 4.5),
        ("a/tail", 7, "hidden"),
        ("b/nose", 2, 9.5, 9.5),
    ]
    with pytest.raises(InputError, match="160x100 picture"):
        read_marks(Path("p.slp"), (320, 200))


def test_untracked_animals_are_never_taken_for_one():
    pair = [[1, 1], [2, 2]]
    project(("v.mp4", 0, [clicked(pair), clicked(pair)]), ("v.mp4", 5, [clicked(pair)]))
    assert len({name for name, *_ in read("p.slp")}) == 6


def test_the_videos_path_chooses_among_a_projects():
    paths = ["D:\\day1\\cam.mp4", "D:\\day2\\cam.mp4", "/data/side.avi"]
    project(*((path, index, [clicked([[1, 1], [2, 2]])]) for index, path in enumerate(paths)))
    assert read("p.slp", video="day2/cam.mp4")[0] == ("nose", 1, 1.5, 1.5)
    assert read("p.slp", video="side.mp4")[0][1] == 2
    for video in ("cam.mp4", "top.mp4"):
        with pytest.raises(InputError, match="labels 3 videos"):
            read("p.slp", video=video)


@pytest.mark.parametrize("preset", ["matlab", "standard"])
def test_sleap_analysis_in_either_order(preset):
    labels = project(("v.mp4", 4, [predicted([[1, 2], [3, 4]], [0.9, 0.1], sleap_io.Track("a"))]))
    sleap_io.save_analysis_h5(labels, "p.h5", preset=preset)
    assert read("p.h5") == [("a/nose", 4, 1.5, 2.5)]


def test_a_missing_extra_is_named_before_any_work(cli, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    for name, extra in (("t.slp", "sleap"), ("t.dlc.h5", "deeplabcut")):
        output = cli("track", "v.mp4", "--grid", 2, "--out", name, status=1)
        assert f'pip install ".[{extra}]"' in output
