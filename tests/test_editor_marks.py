"""The editor's marks and their file."""

import errno
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cyctrack.data.marks import Queries
from cyctrack.editor import document as documents
from cyctrack.editor.document import Document
from cyctrack.editor.routes import EDIT
from cyctrack.errors import InputError
from cyctrack.io.points.reading import read_marks
from cyctrack.io.video.opening import open_video

OWN = Path("clip.points.csv")
HEADER = "id,frame,x,y,visible\n"
FIJI = " ,X,Y,Slice\n1,10,20,1\n2,30,5,3\n"


def opened(given=None, folder="."):
    path = Path(folder, "clip.npy")
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        np.save(path, np.zeros((6, 32, 48, 3), np.uint8))
    return Document.open(open_video(path), "clip", given and Path(given))


def change(document, do, **details):
    document.apply(EDIT.validate_python({"do": do, **details}))


def add(document, name, frame=0, x=5.0, y=6.0):
    change(document, "add", name=name, frame=frame, x=x, y=y)


def test_every_change_is_in_the_file_and_can_be_undone_and_redone():
    document, files = opened(), [HEADER]
    for do, details, rows in [
        ("add", {"name": "a", "frame": 2, "x": 1.2345, "y": 7}, "a,2,1.23,7,1\n"),
        ("place", {"name": "a", "frame": 0, "x": 3, "y": 4}, "a,0,3,4,1\na,2,1.23,7,1\n"),
        ("hide", {"name": "a", "frame": 2}, "a,0,3,4,1\na,2,,,0\n"),
        ("rename", {"name": "a", "to": " =paw "}, "'=paw,0,3,4,1\n'=paw,2,,,0\n"),
        ("unmark", {"name": "=paw", "frame": 2}, "'=paw,0,3,4,1\n"),
        ("remove", {"name": "=paw"}, ""),
    ]:
        change(document, do, **details)
        files.append(HEADER + rows)
        assert OWN.read_text() == files[-1]
    for do, expected in [("undo", files[-2::-1] + files[:1]), ("redo", files[1:] + files[-1:])]:
        for content in expected:
            change(document, do)
            assert OWN.read_text() == content


NAMES = st.sampled_from(["a", "A", "1", "b,c", '"', "=x", "é", "é", "# x", "x;y", "\n"])
SPOT = {"name": NAMES, "frame": st.integers(0, 7)}
PLACE = {**SPOT, "x": st.floats(-1, 49), "y": st.floats(2, 33)}
EDITS = st.one_of(
    st.fixed_dictionaries({"do": st.sampled_from(["add", "place"]), **PLACE}),
    st.fixed_dictionaries({"do": st.sampled_from(["hide", "unmark"]), **SPOT}),
    st.fixed_dictionaries({"do": st.just("rename"), "name": NAMES, "to": NAMES}),
    st.fixed_dictionaries({"do": st.sampled_from(["undo", "redo"])}),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(EDITS, min_size=8, max_size=25))
def test_the_file_always_gives_track_the_marks_that_the_editor_tracks(edits):
    OWN.unlink(missing_ok=True)
    document = opened()
    add(document, "a")
    for edit in edits:
        before = OWN.read_bytes(), document.sheet
        try:
            change(document, **edit)
        except InputError:
            assert (OWN.read_bytes(), document.sheet) == before
    assert list(opened().sheet.points) == list(document.sheet.points)
    if document.queries:
        saved = Queries.from_marks(read_marks(OWN, (48, 32)))
        for field in ("ids", "point", "frame", "xy", "hidden"):
            assert np.array_equal(getattr(saved, field), getattr(document.queries, field))


def test_a_change_that_cannot_be_saved_is_not_made(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    document = opened()
    add(document, "a")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        for attempt in (lambda: add(document, "b"), lambda: change(document, "undo")):
            with pytest.raises(OSError, match="No space"):
                attempt()
    assert list(document.sheet.points) == list(opened().sheet.points) == ["a"]
    change(document, "undo")
    assert OWN.read_text() == HEADER


def test_two_editors_and_a_text_editor_lose_no_mark():
    one, other = opened(), opened()
    add(one, "a"), add(other, "b")
    OWN.write_text(OWN.read_text() + "typed,1,2,3,1\n")
    add(one, "c")
    assert list(opened().sheet.points) == ["a", "b", "typed", "c"]
    OWN.write_text(richer := "id,frame,x,y,comment\na,0,5,6,left paw\n")
    with pytest.raises(InputError, match="more than plain marks"):
        add(one, "d")
    assert OWN.read_text() == richer
    OWN.rename("elsewhere.csv")
    one.refresh()
    assert list(opened().sheet.points) == ["a", "b", "typed", "c"]


def test_another_tools_file_is_read_once_and_never_written():
    Path("fiji.csv").write_text(FIJI)
    document = opened("fiji.csv")
    assert OWN.read_text() == HEADER + "1,0,10.5,20.5,1\n2,2,30.5,5.5,1\n"
    change(document, "remove", name="1")
    assert list(opened("fiji.csv").sheet.points) == ["2"]
    assert Path("fiji.csv").read_text() == FIJI


def test_another_tools_file_adds_to_earlier_marks_even_under_the_default_name():
    add(opened(), "mine")
    Path("fiji.csv").write_text(FIJI)
    assert list(opened("fiji.csv").sheet.points) == ["mine", "1", "2"]
    OWN.write_text(FIJI)
    add(opened(), "new")
    assert OWN.read_text() == FIJI
    assert (opened().path.name, list(opened().sheet.points)) == (
        "clip-2.points.csv",
        ["1", "2", "new"],
    )


def test_a_plain_file_keeps_its_unnamed_and_hidden_points():
    Path("mine.csv").write_text("id,frame,x,y,visible\n,1,4,5,1\nghost,2,,,0\n")
    add(opened("mine.csv"), "new")
    assert Path("mine.csv").read_text() == HEADER + "0,1,4,5,1\nghost,2,,,0\nnew,0,5,6,1\n"
    assert not OWN.exists()


def test_videos_with_one_name_do_not_share_marks():
    add(opened(folder="day1"), "first")
    add(opened(folder="day2"), "second")
    assert [list(opened(folder=day).sheet.points) for day in ("day1", "day2")] == [
        ["first"],
        ["second"],
    ]


def test_the_scale_is_remembered_and_undone():
    change(document := opened(), "scale", scale="1,2,30,2,5cm")
    assert opened().sheet.scale == "1,2,30,2,5cm"
    change(document, "undo")
    assert opened().sheet.scale is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such points file"),
        ("x,y\n1,oops\n", "not a number"),
        ("x,y\n500,3\n", "outside the 48x32 frame"),
        ("id,x,y\na,3,3\na,4,4\n", "two places"),
        ("frame,x,y\n6,3,3\n", "past the end"),
        ("x,y\n" + "3,3\n" * (documents.MAX_POINTS + 1), "up to 2,500 points"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_file_is_refused_untouched(content, cause):
    path = Path("given.csv" if content else "given.json")
    if content:
        path.write_text(content)
    with pytest.raises(InputError, match=cause):
        opened(path)
    assert not OWN.exists()
    assert not content or path.read_text() == content
