import io
import json
import os
import pickle
import runpy
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from footage import EXAMPLES, sliding, write_video
from PIL import Image
from test_dense import discs

import cyctrack
from cyctrack import InputError
from cyctrack.evaluation import baselines, benchmarks, point_scoring
from cyctrack.evaluation.point_data import kinetics_csv
from cyctrack.io.masks import Mask, write_mask
from cyctrack.io.pickles import read_pickle
from cyctrack.io.video.opening import open_video

FAST = ("--preset", "fast")


def record(seed=0, length=6):
    points = np.array([[30, 30], [60, 40]])[:, None] + np.arange(length)[:, None] * [1.5, -0.75]
    occluded = np.zeros((2, length), bool)
    return {
        "video": sliding(length, seed=seed).copy(),
        "points": points / [96, 64],
        "occluded": occluded,
    }


def jpeg(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=95)
    return buffer.getvalue()


@pytest.fixture
def evaluate(cli):
    def run(benchmark, *arguments):
        run.output = cli("eval", "--benchmark", benchmark, "--json", "r.json", *arguments)
        return json.loads(Path("r.json").read_text())

    return run


@pytest.fixture
def davis_pickle():
    Path("tapvid_davis.pkl").write_bytes(
        pickle.dumps({name: record(seed) for seed, name in enumerate("abc")})
    )
    return ("--data", "tapvid_davis.pkl", *FAST)


@pytest.mark.parametrize(
    ("benchmark", "name", "content"),
    [
        ("tapvid-davis", "tapvid_davis.pkl", lambda: {"[bold]a": record()}),
        ("tapvid-rgb-stacking", "tapvid_rgb_stacking.pkl", lambda: [record()]),
        ("robotap", "robotap_split0.pkl", lambda: {"a": record()}),
        (
            "tapvid-kinetics",
            "0000_of_0010.pkl",
            lambda: [record() | {"video": np.array([jpeg(f) for f in sliding(6)])}],
        ),
    ],
)
def test_official_pickles(evaluate, benchmark, name, content):
    Path("data/inner").mkdir(parents=True)
    Path("data/inner", name).write_bytes(pickle.dumps(content()))
    report = evaluate(benchmark, "--data", "data", "--mode", "strided", "--videos", "drawn", *FAST)
    assert report["metrics"]["jaccard_4"] == 100
    assert report["videos"][0]["queries"] == 4
    assert "mode strided, resolution 256x256" in evaluate.output
    assert report["videos"][0]["video"] in evaluate.output
    assert len(list(open_video(next(Path("drawn").iterdir())).frames())) == 6


def test_kinetics_csv_resamples_truncates_and_counts_missing_clips(evaluate):
    Path("data/class").mkdir(parents=True)
    clip = sliding(12, velocity=(0.75, -0.375))
    write_video("data/class/-ab_c_000003_000013.mp4", clip, stamps=range(0, 240, 20))
    Path("data/broken_000000_000010.mp4").write_bytes(b"junk")
    labels = np.zeros((250, 3))
    labels[:6, :2] = record()["points"][0]
    track = ",".join(map(str, labels.ravel()))
    rows = [
        f"{clip},{track}\n" for clip in ("-ab_c,3,13", "gone,0,10", "-ab_c,3,13", "broken,0,10")
    ]
    Path("data/tapvid_kinetics.csv").write_text("".join(rows))
    loaded = next(kinetics_csv(Path("data/tapvid_kinetics.csv"), Path("data")))[1]()
    assert loaded.points.shape == (2, 6, 2)
    assert loaded.points[0, 0] * [96, 64] == pytest.approx([29.5, 29.5])
    assert np.abs(np.stack(list(loaded.frames)).astype(int) - clip[::2]).mean() < 5
    report = evaluate("tapvid-kinetics", "--data", "data", *FAST)
    assert report["metrics"]["jaccard_4"] == 100
    assert "1 videos scored, 1 missing" in evaluate.output
    assert "broken_000000_000010 was not scored" in evaluate.output


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_plain_pickles_load(protocol):
    arrays = [
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        np.array([b"a", "b"], object),
        np.array(["é"]),
        np.float32(2),
    ]
    arrays.append(np.arange(24.0).reshape(2, 3, 4).transpose(1, 0, 2))
    Path("p").write_bytes(pickle.dumps({"arrays": arrays}, protocol))
    assert [np.asarray(a).tolist() for a in read_pickle(Path("p"))["arrays"]] == [
        a.tolist() for a in arrays
    ]


@pytest.mark.parametrize(
    "call", [(os.mkdir, ("ran",)), (np.ndarray, ((1,), np.dtype("O"), b"\0" * 8))]
)
def test_other_pickles_are_refused_unrun(call):
    class Payload:
        def __reduce__(self):
            return call

    Path("p").write_bytes(pickle.dumps([Payload()]))
    with pytest.raises(InputError, match="refused"):
        read_pickle(Path("p"))
    assert not Path("ran").exists()


def test_own_tracks_are_scored_only_where_labelled(evaluate):
    Path("mine").mkdir()
    write_video("mine/v.mp4", sliding())
    Path("mine/v.csv").write_text("id,frame,x,y,visible\na,0,30,30,1\na,4,36,27,1\na,6,,,0\n")
    metrics = evaluate("custom", "--data", "mine", "--native")["metrics"]
    assert (metrics["pts_within_2"], metrics["occlusion_accuracy"]) == (100, 50)


def test_the_example_and_synthetic_need_no_other_data(evaluate, monkeypatch):
    assert evaluate("custom", "--data", EXAMPLES)["metrics"]["average_jaccard"] > 70
    monkeypatch.setattr("cyctrack.evaluation.synthetic.VIDEOS", 1)
    assert evaluate("synthetic", *FAST)["metrics"]["average_jaccard"] > 60


@pytest.mark.parametrize("tracker", ["dense", "raft"])
def test_chained_flow_baselines(evaluate, davis_pickle, tracker):
    report = evaluate("tapvid-davis", *davis_pickle, "--tracker", tracker, "--mode", "strided")
    assert report["metrics"]["pts_within_8"] > 75


def test_dino_track_is_nearest_neighbour_on_patch_features(monkeypatch):
    class Patches(torch.nn.Module):
        def forward(self, pixel_values):
            tokens = torch.nn.functional.unfold(pixel_values, 14, stride=14).mT
            tokens = tokens - tokens.mean(1, keepdim=True)
            return SimpleNamespace(last_hidden_state=torch.cat([tokens[:, :1], tokens], dim=1))

    names = []
    loader = SimpleNamespace(from_pretrained=lambda name, **_: names.append(name) or Patches())
    monkeypatch.setitem(sys.modules, "transformers", SimpleNamespace(AutoModel=loader))
    first = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    frames = np.stack([first, np.roll(first, 16, axis=1)])
    tracks, visible = baselines.dino_tracker(torch.device("cpu"))(frames, np.array([[0, 100, 60]]))
    assert names == ["facebook/dinov2-small"]
    assert tracks[0, 1] == pytest.approx([116, 60], abs=0.1)
    assert visible.all()


def test_an_interrupted_run_resumes_only_with_the_same_settings(
    cli, evaluate, davis_pickle, monkeypatch
):
    whole, calls, metrics = evaluate("tapvid-davis", *davis_pickle), [], point_scoring.point_metrics

    def counting(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return metrics(*arguments)

    monkeypatch.setattr(point_scoring, "point_metrics", counting)
    cli("eval", "--benchmark", "tapvid-davis", *davis_pickle, status=130)
    evaluate("tapvid-davis", *davis_pickle, "--tracker", "dense")
    assert len(calls) == 6
    assert evaluate("tapvid-davis", *davis_pickle) == whole
    assert len(calls) == 7


def test_two_ranks_report_what_one_does(evaluate, davis_pickle, torchrun):
    torchrun(
        "-m", "cyctrack", "eval", "--benchmark", "tapvid-davis", *davis_pickle, "--json", "two.json"
    )
    assert json.loads(Path("two.json").read_text()) == evaluate("tapvid-davis", *davis_pickle)


def test_downloads_appear_whole_or_not_at_all(cli, evaluate, monkeypatch):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("tapvid_davis/tapvid_davis.pkl", pickle.dumps({"a": record()}))
    body, requests = buffer.getvalue(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if len(requests) > 1 else body[:1000])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("CYCTRACK_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert "could not download" in cli("eval", "--benchmark", "tapvid-davis", status=1)
        assert not list(Path("cache").iterdir())
        assert [evaluate("tapvid-davis", *FAST)["videos_scored"] for _ in range(2)] == [1, 1]
        server.shutdown()
    assert requests == ["/tapvid_davis.zip"] * 2


def test_data_that_cannot_be_downloaded_is_explained(cli):
    assert "cache/youtube-vos/valid/meta.json" in cli(
        "eval", "--benchmark", "youtube-vos", status=1
    )
    Path("cache/tapvid-kinetics").mkdir(parents=True)
    Path("cache/tapvid-kinetics/tapvid_kinetics.csv").write_text("a,0,10,0.5,0.5,0\n")
    assert "Kinetics-700-2020" in cli("eval", "--benchmark", "tapvid-kinetics", status=1)
    assert ", ".join(benchmarks.BENCHMARKS) in cli("eval", "--benchmark", "imagenet", status=1)


def write_mask_video(pictures, annotations, labelled):
    for folder in (pictures, annotations):
        Path(folder).mkdir(parents=True)
    for index, (frame, labels) in enumerate(zip(*discs(6), strict=True)):
        Path(pictures, f"{5 * index:05}.jpg").write_bytes(jpeg(frame))
        if index in labelled:
            write_mask(Mask(labels), Path(annotations, f"{5 * index:05}.png"))


def test_davis_masks(evaluate):
    write_mask_video("DAVIS/JPEGImages/480p/discs", "DAVIS/Annotations/480p/discs", range(5))
    Path("DAVIS/ImageSets/2017").mkdir(parents=True)
    Path("DAVIS/ImageSets/2017/val.txt").write_text("discs\nabsent\n")
    report = evaluate("davis", "--data", ".", "--videos", "drawn")
    assert report["metrics"]["j_and_f"] > 80
    assert (list(report["videos"][0]["objects"]), report["videos_missing"]) == (["1", "7"], 1)
    assert Path("drawn/discs.mp4").is_file()


def test_youtube_vos_scores_what_it_can_and_zips_the_rest(evaluate):
    write_mask_video("valid/JPEGImages/open", "valid/Annotations/open", range(6))
    write_mask_video("valid/JPEGImages/held", "valid/Annotations/held", (1, 3))
    frames = [f"{5 * index:05}" for index in range(6)]
    objects = {"objects": {"1": {"frames": frames[1:]}, "7": {"frames": frames[3:]}}}
    Path("valid/meta.json").write_text(json.dumps({"videos": {"open": objects, "held": objects}}))
    report = evaluate("youtube-vos", "--data", ".")
    assert report["metrics"]["j_and_f"] > 80
    with zipfile.ZipFile(report["submission"]) as archive:
        assert archive.namelist() == [f"Annotations/held/{frame}.png" for frame in frames]
        labels = [np.unique(Image.open(archive.open(name))).tolist() for name in archive.namelist()]
    assert labels == [[0], [0, 1], [0, 1], [0, 1, 7], [0, 1, 7], [0, 1, 7]]


OWN_TRACKER = """
import numpy as np, torch

def follow(video, queries):
    assert video.shape == (6, 256, 256, 3) and video.dtype == np.uint8
    elapsed = np.arange(6)[:, None] - queries[:, None, :1]
    tracks = queries[:, None, 1:] + elapsed * np.array([1.5 / 96, -0.75 / 64]) * 256
    return torch.tensor(tracks + OFFSET, requires_grad=True), torch.full(tracks.shape[:2], 0.8)

OFFSET = np.array([3, 0])
"""


@pytest.mark.parametrize("mode", ["first", "strided"])
def test_outside_trackers_score_alike_as_code_and_as_files(
    cli, evaluate, davis_pickle, mode, monkeypatch
):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("own.py").write_text(OWN_TRACKER)
    data = (*davis_pickle[:2], "--mode", mode)
    report = evaluate("tapvid-davis", *data, "--tracker", "own.py:follow")
    # Three pixels off is within three of the five thresholds.
    assert report["metrics"]["average_jaccard"] == pytest.approx(60)
    assert report["protocol"]["tracker"] == "own.py:follow" and "weights" not in report["protocol"]
    follow = runpy.run_path("own.py")["follow"]
    assert (
        cyctrack.evaluate(follow, "tapvid-davis", data[1], mode=mode)["videos"] == report["videos"]
    )

    cli("eval", "--benchmark", "tapvid-davis", *data, "--save-queries", "asked")
    Path("answers").mkdir()
    for path in Path("asked").iterdir():
        asked = np.load(path)
        tracks = follow(asked["video"], asked["queries"])[0].detach()
        hidden = np.zeros(tracks.shape[:2], bool)
        np.savez(f"answers/{path.name}", tracks=tracks, occluded=hidden, queries=asked["queries"])
    assert evaluate("tapvid-davis", *data, "--predictions", "answers")["videos"] == report["videos"]

    scoring = "eval", "--benchmark", "tapvid-davis", *data, "--predictions", "answers"
    assert "queries are not" in cli(*scoring, "--native", status=1)
    assert "would change the input" in cli(*scoring, "--json", "answers/a.npz", status=1)
    Path("answers/b.npz").unlink()
    assert "b.npz: no such file" in cli(*scoring, status=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda xy, seen: (xy[..., ::-1], seen), "y, x"),
        (lambda xy, seen: (xy / 256, seen), "not in the pixels"),
        (lambda xy, seen: (xy.swapaxes(0, 1), seen.T), r"expected tracks of \(Q, T, 2\)"),
        (lambda xy, seen: (xy, seen * 4.0), "chance"),
        (lambda xy, seen: xy, "a pair"),
    ],
)
def test_an_outside_trackers_conventions_are_checked(davis_pickle, change, cause):
    def still(video, queries):
        return change(queries[:, None, 1:].repeat(6, 1), np.ones((len(queries), 6), bool))

    with pytest.raises(InputError, match=cause):
        cyctrack.evaluate(still, "tapvid-davis", davis_pickle[1])


def test_an_outside_tracker_is_never_resumed_and_may_be_all_wrong(davis_pickle):
    answers = [0.0, 0.0, None, np.nan, np.nan, np.nan]

    def tracker(video, queries):
        if (answer := answers.pop(0)) is None:
            raise KeyboardInterrupt
        return np.full((2, 6, 2), answer), np.ones((2, 6))

    with pytest.raises(KeyboardInterrupt):
        cyctrack.evaluate(tracker, "tapvid-davis", davis_pickle[1])
    metrics = cyctrack.evaluate(tracker, "tapvid-davis", davis_pickle[1])["metrics"]
    assert (metrics["average_jaccard"], metrics["occlusion_accuracy"], answers) == (0, 100, [])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("own", "FILE.py:FUNCTION"), ("own.py:f", "no such file"), ("json:nothing", "no function")],
)
def test_a_misnamed_tracker_is_refused(cli, name, cause, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert cause in cli("eval", "--benchmark", "synthetic", "--tracker", name, status=1)
