import csv
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cyctrack import InputError
from cyctrack.data.marks import Queries, mark_from_option
from cyctrack.io.points.reading import read_marks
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
            [("1", 0, 10.5, 20), ("2", 5, 30, 40)],
        ),
        (" \tX\tY\tSlice\tFrame\n1\t10\t20\t1\t4\n", [("1", 3, 10, 20)]),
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


@in_one_folder
@given(
    st.dictionaries(names, st.tuples(st.integers(0, 999), eighths, eighths), min_size=1),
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
