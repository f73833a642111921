import csv
import io
import json
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest

from ganloom import InputError
from ganloom.base.files import decoded
from ganloom.data.tables import read_table

WORDS = ["flûte", "double bass", 'a "b"', "x,y;z", "Größe", "€5", "é", "1,5", "a|b", "two\nlines, of text"]
BEYOND_1252 = ["猫", "скрипка", "🎻🎺", "عود", "♪♫→★"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]


def read(text, name="a.csv", **options):
    return read_table(text.encode(), Path(name), **options)


def cells(table):
    return [row.cells for row in table.rows]


def test_text_reads_back_however_little_and_odd_it_is():
    rng = random.Random(0)
    for _ in range(1000):
        encoding = rng.choice(ENCODINGS)
        words = WORDS if encoding == "cp1252" else WORDS + BEYOND_1252
        text = " ".join(rng.choices(rng.sample(words, 2), k=rng.choice([1, 2, 30])))
        assert decoded(text.encode(encoding), "a") == text, encoding


def test_any_table_reads_back_however_it_was_saved():
    rng = random.Random(0)
    for _ in range(500):
        encoding, delimiter = rng.choice(ENCODINGS), rng.choice(",;\t|")
        words = WORDS if encoding == "cp1252" else WORDS + BEYOND_1252
        order, end = rng.sample(range(3), 3), rng.choice(["\n", "\r\n", "\r"])
        rows = [(f"{n}.png", *rng.choices(words, k=2)) for n in range(rng.randint(2, 6))]
        header, *rows = ([row[n] for n in order] for row in [("File Name", "Kind", "note"), *rows])
        text = io.StringIO()
        text.write(rng.choice(["", f"sep={delimiter}\n"]))
        writer = csv.writer(
            text, delimiter=delimiter, lineterminator="\n", quoting=rng.choice([csv.QUOTE_MINIMAL, 1])
        )
        writer.writerows(rng.choice([[], [["My pictures"], []], [["Pets, 2024", "", ""], ["By", "me"]]]))
        padding = rng.choice([[], ["", ""]])
        for row in [header, *rows]:
            writer.writerows([row + padding, *rng.choice([[], [], [[]], [["", "", ""]], [header]])])
        table = read_table(text.getvalue().replace("\n", end).encode(encoding), Path("a.csv"))
        assert (table.header, cells(table)) == (header, rows), text.getvalue()
        assert table.columns("kind", "file_name") == [order.index(1), order.index(0)]


def test_stray_quotes_lose_no_row_or_are_refused_by_row():
    rng, refused = random.Random(0), 0
    for _ in range(500):
        order, delimiter = rng.sample(range(3), 3), rng.choice(",;\t")
        rows = [("file", "label", "note"), *((f"{n}.png", "cat", "big one") for n in range(6))]
        rows = [[row[n] for n in order] for row in rows]
        spoilt = rng.sample(range(1, 7), rng.randint(1, 3))
        for number in spoilt:
            column = rng.randrange(3)
            rows[number][column] = rng.choice(['"{}', '{}"']).format(rows[number][column])
        try:
            table = read("\n".join(map(delimiter.join, rows)), headers=["file", "label"])
        except InputError as error:
            assert int(re.search(r"a\.csv, row (\d+): a quote", str(error))[1]) - 1 in spoilt
            refused += 1
        else:
            assert cells(table) == rows[1:]
    assert 100 < refused < 450


def test_a_stray_quote_in_a_long_table_is_named():
    with pytest.raises(InputError, match="row 2: a quote"):
        read('file,label\n0.png,"a\n' + "1.png,b\n" * 30_000)


def test_a_row_that_is_wider_than_the_header_is_refused():
    with pytest.raises(InputError, match="row 3: it has 4 cells"):
        read("file,note,label\n0.png,small,a\n1.png,big, red,b")


@pytest.mark.parametrize("title", ["", "My pictures\n"])
def test_a_table_needs_no_header(title):
    table = read(f"{title}0.png,a\n1.png,b")
    assert (table.header, cells(table)) == ([], [["0.png", "a"], ["1.png", "b"]])


@pytest.mark.parametrize(("gap", "name"), [("\t", "Ann Lee"), (" ", "Ann"), ("  ", "Ann"), (",", "Ann Lee")])
def test_spaces_separate_cells_only_if_nothing_else_does(gap, name):
    rows = [["10", "300"], [name, "1", "2"], [name, "1", "Bo", "2"]]
    assert cells(read("\n".join(map(gap.join, rows)), spaces=True)) == rows


def test_json_lines_are_a_table():
    records = [{"file": "0.png", "label": 1}, {"label": None, "note": "a\u2028b", "file": "1.png"}]
    table = read("\n\n".join(json.dumps(record, ensure_ascii=False) for record in records), "a.jsonl")
    assert table.header == ["file", "label", "note"]
    assert [(row.number, row.cells) for row in table.rows] == [
        (1, ["0.png", "1"]),
        (3, ["1.png", "", "a\u2028b"]),
    ]
    with pytest.raises(InputError, match="row 2: it is not a JSON object"):
        read('{"file": "0.png"}\n[1]', "a.jsonl")


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_any_bytes_are_read_or_refused(name):
    rng = random.Random(0)
    pieces = [b"a.png", b"sep=", b"label", b'{"a":', b"[" * 2000, b"9" * 5000, b"\xff\xfe", b"\xef\xbb\xbf"]
    pieces += [bytes([byte]) for byte in b'",;\t|\n\r\0 }\\\x81\xe9']
    for _ in range(1000):
        with suppress(InputError):
            content = b"".join(rng.choices(pieces, k=rng.randrange(12)))
            table = read_table(content, Path(name), headers=["label"], spaces=rng.random() < 0.5)
            assert all(0 < len(row.cells) <= table.width for row in table.rows)
