import pytest

from ganloom import InputError
from ganloom.faces.encoding.pair_lists import read_pair_list

FILES = "person0/neutral_left.png", "person0/neutral_right.png", "person3/neutral_left.png"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("10\t300\nperson0\t1\t2\nperson0\t1\tperson3\t1\n", "utf-8"),
        ("name,imagenum1,imagenum2,\nperson0,1,2,\nperson0,1,person3,1\n", "utf-8-sig"),
        ('My pairs\r\n\r\n"person0";1,0;2,0\r\n;;;\r\nperson0;1;person3;1\r\n', "utf-16"),
        ("Pairs of 2024 and after\nperson0  1  2\nperson0 1 person3 1", "cp1252"),
        ("First,Second,Same?\n{0},{1},TRUE\nC:\\faces\\{0},{2},FALSE\n".format(*FILES), "utf-8"),
    ],
)
def test_a_list_means_the_same_however_it_is_saved(faces, tmp_path, text, encoding):
    (tmp_path / "pairs.csv").write_bytes(text.encode(encoding))
    people, pairs, is_same = read_pair_list(tmp_path / "pairs.csv", faces, 16)
    assert (people.file_names(), pairs.tolist()) == (list(FILES), [[0, 1], [0, 2]])
    assert is_same.tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('person0,1,2\n"person0,1,person3,1\nperson1,1,2\n', "row 2"),
        ('"person0,1,2\nperson0,1,person3,1\nperson1,1,2\n', "row 1"),
        ('"person0,1,2\nperson1",1,2\nperson0,1,person3,1\nperson1,1,2\n', "row 1"),
        ("persn0,1,2\nperson0,1,person3,1\nperson1,1,2\n", "row 1: persn0"),
        ("person0,1\nperson0,1,person3,1\nperson1,1,2\n", "row 1: it is not a pair"),
    ],
)
def test_a_wrong_row_is_named_and_never_dropped(faces, tmp_path, text, cause):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_pair_list(tmp_path / "pairs.csv", faces, 16)
