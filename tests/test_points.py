import csv
import json
import unicodedata
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from cyctrack import InputError
from cyctrack.data.marks import MAX_MARKS, Mark, Queries, mark_from_option
from cyctrack.io.points.reading import read_marks
from cyctrack.io.points.writing import is_rewritable, write_marks
from cyctrack.io.text import to_cell

SIZE = (1920, 1080)
in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def read(content, frame_given=False):
    path = Path("points")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    queries = Queries.from_marks(read_marks(path, SIZE, frame_given))
    queries.check_inside(SIZE)
    rows = zip(queries.point, queries.frame, queries.xy.tolist(), strict=True)
    return [(queries.ids[point], frame, x, y) for point, frame, (x, y) in rows]


@pytest.mark.parametrize(
    "text",
    [
        "id,frame,x,y\nnose,0,12.5,40\n尾,3,1200.25,7\n",
        "\ufeffID;Frame;X;Y\r\nnose;0;12,5;40\r\n尾;3;1200,25;7\r\n",
        "Y\tX\tt\tName\n40\t12.5\t0\tnose\n\n7\t1200.25\t3.0\t尾",
        "Mouse 7: x and y, day 2\n,,,\nlabel, frame, x (px), y (px),\n"
        'nose, 0, "12,5", 40\n,,,\n尾,3,"1,200.25",7,\n',
        "sep=;\nname;frame no.;x;y;notes\rnose;0;12,5;40;a, b\r尾;3;1.200,25;7;\r",
        ",x,y,frame,id\n0,12.5,40,0,nose\n1,1200.25,7,3,尾\n",
        "id frame x y\nnose  0  12.5  40\n尾 3 1.20025e3 7\n",
        "id,frame,x,y,visible\nnose,0,12.5,40,1\nnose,1,,,0\n尾,3,1200.25,7,TRUE\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert read(text) == [("nose", 0, 12.5, 40), ("尾", 3, 1200.25, 7)]


@pytest.mark.parametrize("text", ["12.5,40\n3,4\n", "My points\n12,5;40\n3;4", "12.5 40\n3 4\n"])
def test_two_bare_columns_are_x_and_y(text):
    assert read(text) == [("0", 0, 12.5, 40), ("1", 0, 3, 4)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            " ,Label,Area,Mean,X,Y,Slice\n1,a.tif,0,9,10.5,20,1\n2,a.tif,0,9,30,40,6\n"
            "3,Mean,0,9,20,30,3.5\n",
            [("1", 0, 11, 20.5), ("2", 5, 30.5, 40.5)],
        ),
        (" \tX\tY\tSlice\tFrame\n1\t10\t20\t1\t4\n", [("1", 3, 10.5, 20.5)]),
        (" ,X,Y\n1,10,20\n", [("1", 0, 10.5, 20.5)]),
        ("X\tY\tSlice\n10.5\t20\t3.000\n", [("1", 2, 11, 20.5)]),
        ("x;y\n412.125;1.250\n", [("0", 0, 412.125, 1.25)]),
        ("id,x,y\na,3,4\nA,5,6\nTotal,8,10\n", [("a", 0, 3, 4), ("A", 0, 5, 6)]),
        ("id,t,x,y\n\xe9,0,3,4\ne\u0301,1,5,6\n", [("\xe9", 0, 3, 4), ("\xe9", 1, 5, 6)]),
        ("Label,Mean,X,Y,Ch,Frame\na.tif,9,20,10,1,3\n", [("1", 2, 20.5, 10.5)]),
        ("Area,X,Y,Slice\n12,20.25,10,3\n0,20,10,3\n", [("1", 2, 20.25, 10), ("2", 2, 20.5, 10.5)]),
        *(
            (
                "Track n°,Slice n°,X,Y,Distance\n7,1,10,20,-1\n7,5,12,20,2\n".encode(encoding),
                [("7", 0, 10.5, 20.5), ("7", 4, 12.5, 20.5)],
            )
            for encoding in ("utf-8", "cp1252")
        ),
        (",TRACK N°,SLICE N°,X,Y\n0,7.0,1.0,10.0,20.0\n", [("7", 0, 10.5, 20.5)]),
        ("Frame,Visibility,X,Y\n0,0,0,0\n1,1,30,40\n", [("0", 1, 30, 40)]),
        ("x,y,is_hidden\n1,2,TRUE\n30,40,FALSE\n", [("0", 0, 30, 40)]),
        ('{"shapes": [{"label": "a", "points": [[3, 4]]}]}', [("a", 0, 3, 4)]),
        (
            '<annotations><track label="fly"><skeleton frame="3"><points label="head" '
            'points="3,4"><attribute/></points></skeleton></track></annotations>',
            [("head", 3, 3, 4)],
        ),
        ('"","id","Frame","X","Y"\n"1","nose",5,30,40\n', [("nose", 5, 30, 40)]),
        (",Frame,X,Y,Area\n7,5,30,40,0\n", [("0", 5, 30, 40)]),
        ('"","X","Y"\n"nose",30,40\n', [("nose", 0, 30, 40)]),
        ("id,frame,X,Y,Area\nnose,5,30,40,0\n", [("nose", 5, 30, 40)]),
        ("index,axis-0,axis-1\n0,20,10\n", [("0", 0, 10.5, 20.5)]),
        ("index,axis-0,axis-1,axis-2,label\n0.0,4.0,20,10,tip\n", [("tip", 4, 10.5, 20.5)]),
        (
            "scorer,me,me,me,me\nbodyparts,nose,nose,tail,tail\ncoords,x,y,x,y\n"
            "labeled-data\\v1\\img020.png,1,2,,\nlabeled-data\\v1\\img100.png,3,4,5,6\n",
            [("nose", 20, 1.5, 2.5), ("nose", 100, 3.5, 4.5), ("tail", 100, 5.5, 6.5)],
        ),
        (
            "scorer,,,me,me\nindividuals,,,m1,m1\nbodyparts,,,nose,nose\ncoords,,,x,y\n"
            "labeled-data,v1,img007.png,1,2\n",
            [("m1/nose", 7, 1.5, 2.5)],
        ),
        (
            '<?xml version="1.0"?><annotations><track id="0" label="ball">'
            '<points frame="2" outside="0" keyframe="1" points="1,2;3,4"/>'
            '<points frame="3" outside="0" keyframe="0" points="2,3;4,5"/>'
            '<points frame="4" outside="1" keyframe="1" points="9,9;9,9"/></track>'
            '<track id="1" label="ball"><points frame="0" points="7,8"/></track></annotations>',
            [("ball", 2, 1, 2), ("ball-2", 2, 3, 4), ("ball-3", 0, 7, 8)],
        ),
        (
            '<annotations><image id="5"><points label="eye" points="3,4"/></image></annotations>',
            [("eye", 5, 3, 4)],
        ),
    ],
)
def test_other_tools_files_are_recognised_by_content(text, expected):
    assert read(text) == expected


def frames_marked(text):
    """Those on which the point is seen, and those on which it is hidden."""
    Path("points").write_text(text)
    queries = Queries.from_marks(read_marks(Path("points"), SIZE))
    return queries.frame.tolist(), queries.hidden[:, 1].tolist()


def test_cvats_occluded_and_outside_keyframes_are_hidden_marks():
    flags = [(1, 0, 0), (1, 1, 0), (0, 1, 0), (1, 0, 1), (1, 0, 0)]
    shape = '<points frame="{}" keyframe="{}" occluded="{}" outside="{}" points="30,40"/>'
    shapes = "".join(shape.format(frame, *values) for frame, values in enumerate(flags))
    assert frames_marked(f"<annotations><track>{shapes}</track></annotations>") == ([0, 4], [1, 3])


def test_deeplabcuts_unlikely_rows_are_no_marks_at_all():
    header = "scorer,net,net,net\nbodyparts,nose,nose,nose\ncoords,x,y,likelihood\n"
    rows = "0,30,40,0.99\n1,-5,5,1e-3\n2,9,9,0.59\n3,,,\n4,30,40,0.6\n"
    assert frames_marked(header + rows) == ([0, 4], [])


def test_a_file_past_the_limit_is_refused_unparsed():
    with pytest.raises(InputError, match="limit of 2,000,000 rows"):
        read("x,y\n" + "a,b\n" * (MAX_MARKS + 5000))


positions = st.floats(0, 8192, width=32) | st.floats(0, 8192)
any_names = st.none() | st.text("'\" ,;\t\r\n=#xy-1\0é", min_size=1) | st.text(min_size=1)
any_marks = st.builds(
    Mark, st.just(""), positions, positions, st.integers(0, 10**6), any_names, st.booleans()
)


@in_one_folder
@given(st.lists(any_marks, max_size=8))
@example([Mark("", 1.234, 123.456, 1000, name) for name in ("\nx\ty\t", " a", "=a '", "'=a", "id")])
@example([Mark("", 1.234, 5, 0, "1,5")])
@example([Mark("", x, 5, 0, name) for x, name in ((1, "a"), (2, "b"), (3, "total"))])
@example([Mark("", 0, 0, frame, "sum", False) for frame in range(3)])
def test_written_marks_read_back_exactly(marks):
    def plain(marks):
        return [mark[1:] for mark in marks]

    write_marks(path := Path("marks.csv"), marks)
    assert plain(read_marks(path, SIZE, may_be_empty=True)) == plain(marks)
    assert is_rewritable(path)


@pytest.mark.parametrize(
    ("text", "rewritable"),
    [
        ("Name;X;Y\r\n\r\nnose;1,5;2\r\n", True),
        ("1,2\n", True),
        ("", True),
        ("x,y,notes\n1,2,wet\n", False),
        ("Day 2\nx,y\n1,2\n", False),
        ("x,y\n# checked\n1,2\n", False),
        ("x,y\n1,oops\n", False),
        (" ,X,Y\n1,10,20\n", False),
        ("axis-0,axis-1\n1,2\n", False),
        ("scorer,me,me\nbodyparts,a,a\ncoords,x,y\n0,1,2\n", False),
        ('{"shapes": []}', False),
    ],
)
def test_only_a_table_of_nothing_but_marks_is_rewritable(text, rewritable):
    Path("p.csv").write_text(text)
    assert is_rewritable(Path("p.csv")) == rewritable


def labelme(**fields):
    point = {"label": "cell", "points": [[10.5, 20]], "shape_type": "point"}
    box = {"label": "box", "points": [[0, 0], [5, 5]], "shape_type": "rectangle"}
    return json.dumps({"shapes": [point, box, point], **fields})


def test_labelme_points():
    expected = [("cell", 0, 10.5, 20), ("cell-2", 0, 10.5, 20)]
    assert read(labelme(imagePath="still.png")) == expected
    assert read(labelme(imagePath="frame_0012.png"), frame_given=True) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,10,20\n", "row 1: 3 columns without a header are ambiguous"),
        ("x,y\n1,2\n3,abc\n", "row 3: y 'abc' is not a number"),
        ("x,y\n5,\n", "row 2: y is empty"),
        ("x,y\n5,nan\n", "row 2: y 'nan'"),
        ("x,y\n12,5,40,0\n", "row 2: has 4 cells"),
        ('x,y\n"1,234",5\n', "row 2: x '1,234' is ambiguous"),
        ("x;y\n1.234;5,5\n", "row 2: x '1.234' is ambiguous"),
        ("frame;x;y\n1.000;5;5\n", "row 2: frame '1.000' is ambiguous"),
        ("x,y\n10,10\n500,1500\n", "row 3.*look swapped"),
        ("x,y\n0.31,0.72\n", "row 2.*normalised"),
        ("x,y\n-3,4\n", "row 2.*outside the 1920x1080 frame"),
        ("frame,x,y\n1.5,3,4\n", "row 2: frame 1.5"),
        ("time,x,y\n2,3,4\n", "column named frame"),
        ("x (µm),y (µm)\n2,3\n", "needs columns named x and y, in pixels"),
        ("x,y,x\n2,3,4\n", "more than one column"),
        ("id,x,y\na,3,4\na,5,6\n", "row 3: 'a' is in two places on frame 0"),
        ("x;y;speed\n1.200;5;2,5\n", "row 2: x '1.200' is ambiguous"),
        ("x;y\n1.200;5\n", "row 2: x '1.200' is ambiguous"),
        ("id,frame,x,y\nnose,0,3,4\nNose.,9,3,4\n", "row 3: 'Nose.' may be a slip for 'nose'"),
        ("id,frame,x,y\n1.0,0,3,4\n1,9,3,4\n", "row 3: '1' may be a slip for '1.0'"),
        ("slice,x,y\n1,3,4\n", "may count from 0 or 1"),
        ("Area,X,Y,Frame\n1,3,4,0\n", "row 2: has frame 0, but its columns are Fiji's"),
        ("x,y\n", "has no points"),
        ("", "has no points"),
        ("id,x,y\né,3,4\n".encode("cp1252"), "encoding"),
        ("x,y\n3,4\n".encode("utf-16"), "encoding"),
        ('{"shapes": 3}', "not valid labelme"),
        ("<annotations><track>", "not valid CVAT"),
        (labelme(imageWidth=960, imageHeight=540), "960x540 picture"),
        (labelme(imagePath="frame_0012.png"), "--frame"),
    ],
)
def test_doubtful_files_get_a_message_naming_the_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    "x", ["1,030.125", "1.030,125", "1\xa0030,125", "1'030.125", "１０３０.125"]
)
def test_thousands_separators_beside_decimals(x):
    assert read(f"x\ty\n{x}\t5\n") == [("0", 0, 1030.125, 5)]


def test_points_on_the_command_line():
    assert mark_from_option("3.5,4")[1:4] == (3.5, 4, None)
    assert mark_from_option("3,4,20")[1:4] == (3, 4, 20)
    for text in ("3", "a,b", "1,2,3,4"):
        with pytest.raises(InputError, match="expected X,Y"):
            mark_from_option(text)


names = st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=8)
eighths = st.integers(16, 8000).map(lambda value: value / 8)


def is_unmistakable(ids):
    forms = {unicodedata.normalize("NFKC", name).casefold().strip(". ") for name in ids}
    return len(forms) == len(ids) and all(unicodedata.is_normalized("NFC", name) for name in ids)


@in_one_folder
@given(
    st.dictionaries(names, st.tuples(st.integers(0, 999), eighths, eighths), min_size=1).filter(
        is_unmistakable
    ),
    st.sampled_from(",;\t"),
)
def test_any_names_and_numbers_survive_a_spreadsheet(points, delimiter):
    with Path("saved").open("w", encoding="utf-8", newline="") as file:
        rows = [("id", "frame", "x", "y"), *((to_cell(name), *row) for name, row in points.items())]
        csv.writer(file, delimiter=delimiter).writerows(rows)
    assert read(Path("saved").read_bytes()) == [(name, *row) for name, row in points.items()]


@in_one_folder
@given(
    st.lists(
        st.sampled_from([*'xy,;\n\t"{<1.-e ', "scorer", "coords", "bodyparts", "axis-1", "X", "Y"])
    )
)
def test_no_text_crashes_the_reader(pieces):
    with suppress(InputError):
        assert read("".join(pieces))
