"""Every row of a table is used or named, and what is not a signal comes out as it went in."""

import csv
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyinverse as pi
from pyinverse import files

from cli_runner import run, scratch_folder  # noqa: F401
from oracles import assert_close_normwise

ROWS = 40
A, B = np.random.default_rng(3).normal(size=(2, ROWS)).cumsum(axis=1).round(3)
SKEWED = np.array([0.2, 0.5, 0.3])
DAYS = pd.date_range("2024-01-20", periods=ROWS)
HOURS = pd.date_range("2023-12-31 09:00", periods=ROWS, freq="h")
NOISE = "--noise-std 0.01"


def text_of(header, row):
    lines = [header] * bool(header) + [row(i) for i in range(ROWS)]
    return "\n".join(lines) + "\n"


def read(text, gaps=False, **options):
    """The recording, and the notices about it."""
    Path("t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        settings = files.Options(table=files.TableOptions(**options), gaps=gaps)
        recording = files.read(Path("t.csv"), settings)
    return recording, " ".join(str(notice.message) for notice in notices)


def expected(values, taps=SKEWED, origin="auto"):
    return pi.deconvolve(values, taps, noise=pi.IsotropicCov(std=0.01), origin=origin).x


def deconvolved(text, kernel="0.2\n0.5\n0.3\n", options="", status=0):
    """The output's rows, or the error."""
    Path("y.csv").write_text(text, "utf-8")
    Path("k.csv").write_text(kernel, "utf-8")
    said = run(f"deconvolve y.csv -k k.csv -o x.csv {NOISE} {options}", status)
    return said if status else list(csv.reader(Path("x.csv").read_text("utf-8").splitlines()))


def numbers(rows, column, header_rows=1):
    return np.array([row[column] for row in rows[header_rows:]], float)


SAVED = {
    "plain": "1.5,-2\n0.25,3\n7,4.5\n",
    "spreadsheet": (
        "\ufeffMy title;;\r\n\r\nTime (s);a;b\r\n0;1,5;-2\r\n;;\r\n0,1;0,25;3\r\n0,2;7;4,5\r\n"
    ),
    "old Mac": "a,b\r1.5,-2\r0.25,3\r7,4.5\r",
    "quoted": '"a","b"\n"1,5","-2"\n"0,25","3"\n"7","4,5"\n',
    "pandas": ",0,1\n0,1.5,-2\n1,0.25,3\n2,7,4.5\n",
    "R": '"","a","b"\n"1",1.5,-2\n"2",0.25,3\n"3",7,4.5\n',
    "dates": "DATE\ta\tb\n2020-01-01\t1.5\t-2\n2020-01-02\t0.25\t3\n2020-01-03\t7\t4.5",
    "settings": "rate,8000\na,b,\n1.5,-2,\n0.25,3,\n7,4.5,\n",
    "aligned": "# a b\n  1.5   -2\n  0.25   3\n  7      4.5\n",
    "aligned with decimal commas": "1,5 -2\n0,25 3\n7 4,5\n",
    "Fortran": "% run 7\n 1.5D+00 -2.0D+00\n 2.5D-01  3.0D+00\n 7.0D+00  4.5D+00\n",
    "typeset": "a|b\n１．５|−2\n0.25|3\n7|4.5\n",
    "units": "time,a,b\nms,V,V\n0,1.5,-2\n2,0.25,3\n4,7,4.5\n",
    "numbers as names": "time,450,500\n0,1.5,-2\n1,0.25,3\n2,7,4.5\n",
    "labels": 'site,a,b,note\n#north,1.5,-2\nsouth,0.25,3,"two\nlines"\neast,7,4.5\n',
}


@pytest.mark.parametrize("name", SAVED)
def test_tables_as_people_save_them(name):
    assert read(SAVED[name])[0].values.tolist() == [[1.5, -2], [0.25, 3], [7, 4.5]]


def test_lines_that_are_left_out_are_named():
    recording, notices = read("Run 7\n\nlevel\n1.5\n# paused\n2.5\n\n0.5\n")
    assert recording.values.tolist() == [1.5, 2.5, 0.5]
    assert "Line 1, 5 of t.csv is a title or a comment" in notices
    assert "Line 7 of t.csv is empty" in notices


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1.5,2\n3.5,\n1,1\n", "line 3, column 2 holds nothing"),
        ("a,b\n1.5,2\n3.5,n/a\n1,1\n", "line 3, column 2 holds 'n/a'"),
        ("a,b\nn/a,2.5\n1.5,1\n1,1\n", "line 2, column 1 holds 'n/a'"),
        ("a,b\nOVER,2.5\n1.5,1\n1,1\n", "line 2, column 1 holds 'OVER'"),
        ("a,b\n1.5,inf\n1.5,1\n1,1\n", "line 2, column 2 holds 'inf'"),
        ("a\n1.5\n1_0\n2\n", "line 3, column 1 holds '1_0'"),
        ("#DIV/0!\n1.5\n1\n", "line 1, column 1"),
        ("approx 0.5\n1.5\n1\n", "line 1, column 1"),
        ('a\n1.5\n""\n2\n', "line 3, column 1 holds nothing"),
        ("0.2,n/a,0.3\n", "line 1, column 2 holds 'n/a'"),
        ("h,0.2,,0.3\n", "line 1, column 3 holds nothing"),
        ("time,v\n0,\n1,\n2,\n", "no column of signal"),
        ("a,b\n", "no row of numbers"),
        ("", "no row of numbers"),
        ("a,b\n1.5,2\n1,234.5,3\n1,1\n", "line 3 has 3 cells"),
        ("a,b\n1,5,2,5\n3,25,1,5\n", "line 1 does not name all 4 columns"),
        ('a,b\n1.5,"x\n2.5,y\n', "quotes on line 2"),
        ("a,b\n1.5,3 kg\n2.5,4 kg\n", "line 2, column 2 holds '3 kg'"),
        (text_of("day,v", lambda i: f"{i}," + f"{A[i]}" * (i > 2)), "line 2, column 2 holds no"),
        (text_of("a,b", lambda i: f"{A[i]}" + f",{B[i]}" * (i > 2)), "line 2, column 2 holds no"),
        (text_of("v", lambda i: f"{A[i]}" if i > 0 else "RANGE"), "lines 1 to 2 hold no numbers"),
        (text_of("a,b", lambda i: f"{A[i]},1.5" if i else "HI,LO"), "lines 1 to 2 hold no numbers"),
    ],
)
def test_damaged_rows_are_named(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


PLAIN = text_of("v", lambda i: f"{A[i]}")
DATED = text_of("date,v", lambda i: f"{DAYS[i]:%F},{A[i]}")
SETTLED = {
    "decimal comma": ("1,5\n2,25\n3,1\n", {"decimal": ","}, [1.5, 2.25, 3.1]),
    "two columns": ("1,5\n2,25\n", {"decimal": "."}, [[1, 5], [2, 25]]),
    "thousands commas": ("a\tb\n1,234\t2\n567\t3\n", {"thousands": ","}, [[1234, 2], [567, 3]]),
    "thousands points": ("a;b\n1.234;2\n567;3\n", {"thousands": "."}, [[1234, 2], [567, 3]]),
    "both signs": ("a;b\n1.234,5;2\n5,5;3\n", {"thousands": "."}, [[1234.5, 2], [5.5, 3]]),
    "spaces": ("a;b\n1\u00a0234,5;2\n5,5;3\n", {"thousands": " "}, [[1234.5, 2], [5.5, 3]]),
    "Windows": ("µV\n1\n2\n".encode("cp1252"), {"encoding": "cp1252"}, [1, 2]),
    "Unicode text": ("v\n1\n2\n".encode("utf-16"), {"encoding": "utf-16"}, [1, 2]),
    "title": ("Run\n" + PLAIN, {"skip_rows": 1}, A),
    "units": ("v\nmV\n1.5\n2\n", {"header_rows": 2}, [1.5, 2]),
    "pandas series": ("0\n0.25\n0.5\n", {"header_rows": 1}, [0.25, 0.5]),
    "leading zero": ("0\n0.25\n0.5\n", {"header_rows": 0}, [0, 0.25, 0.5]),
    "total of dates": (DATED + "Everything,12.5\n", {"skip_footer": 1}, A),
    "bare total": (
        text_of("v", lambda i: f"{i % 3}.5") + "59\n",
        {"skip_footer": 1},
        np.arange(ROWS) % 3 + 0.5,
    ),
    "labelled mean": (
        text_of("site,v", lambda i: f"north,{A[i]}") + "Mean,0.5\nMax,2.5\n",
        {"skip_footer": 2},
        A,
    ),
    "unnamed time": (text_of("", lambda i: f"{i**1.5:.2f},{A[i]}"), {"time_column": "1"}, A),
    "falling last": (text_of("v,q", lambda i: f"{A[i]},{1 / (i + 1):.4f}"), {"columns": "v"}, A),
    "unnamed calendar": (
        text_of("", lambda i: f"{DAYS[i]:%Y,%m,%d},{A[i]}"),
        {"time_column": "1,2,3"},
        A,
    ),
    "second axis": (
        text_of("pixel,v,wavelength", lambda i: f"{i},{A[i]},{400 + i**1.2:.2f}"),
        {"columns": "v", "time_column": "pixel"},
        A,
    ),
    "station": (
        text_of("time,v,station", lambda i: f"{i},{A[i]},17"),
        {"columns": "v"},
        A,
    ),
}


@pytest.mark.parametrize("name", SETTLED)
def test_a_doubt_stops_and_names_the_option_that_settles_it(name):
    text, option, values = SETTLED[name]
    with pytest.raises(ValueError, match="--" + next(iter(option)).replace("_", "-")):
        read(text)
    assert np.array_equal(read(text, **option)[0].values, values)


def test_a_header_in_a_comment_counts_as_the_header():
    assert len(read("# a b\n1.5 2\n2.5 1\n", header_rows=1)[0].values) == 2


def test_gaps_may_be_empty_or_marked():
    values = read("time,v\n0,1.5\n1,\n2,NA\n3,nan\n4,2\n", gaps=True)[0].values
    assert np.array_equal(values, [1.5, np.nan, np.nan, np.nan, 2], equal_nan=True)
    rows = deconvolved(DATED.replace(f",{A[0]}\n", ",\n"), options="--gaps")
    assert len(rows) == ROWS + 1
    assert np.isfinite(numbers(rows, 1)).all()


# The header, the cells of each row, and the step in the axis's unit or in seconds.
AXES = {
    "ISO": ("when", lambda i: f"{HOURS[i]:%FT%T}+01:00", 3600),
    "day first": ("when", lambda i: f"{DAYS[i]:%d/%m/%Y}", 86400),
    "month first": ("when", lambda i: f"{DAYS[i].month}/{DAYS[i].day}/24", 86400),
    "month name": ("when", lambda i: f"{DAYS[i]:%d %b %Y}", 86400),
    "compact": ("date", lambda i: f"{DAYS[i]:%Y%m%d}", 86400),
    "months": ("when", lambda i: f"{2020 + i // 12}-{i % 12 + 1:02}", 30.44 * 86400),
    "date and clock": ("Date,Time", lambda i: f"{HOURS[i]:%d.%m.%Y,%H:%M}", 3600),
    "date and hour": ("date,hour", lambda i: f"{HOURS[i]:%F,%H}", 3600),
    "fields": ("Year,Month,Day,Hour", lambda i: f"{HOURS[i]:%Y,%m,%d,%H}", 3600),
    "day of the year": ("year,doy,hour", lambda i: f"{HOURS[i]:%Y,%j,%H}", 3600),
    "past midnight": ("clock", lambda i: f"{HOURS[i]:%T}", 3600),
    "twelve hours": ("clock", lambda i: f"{HOURS[i]:%I:%M %p}", 3600),
    "index and time": ("index,time_ms", lambda i: f"{i},{2.5 * i:.2f}", 2.5),
    "rounded": ("Time [s]", lambda i: f"{i / 360:.3f}", 1 / 360),
    "falling": ("Wavenumber (cm-1)", lambda i: f"{4000 - 2 * i:.2f}", -2),
}


@pytest.mark.parametrize("name", AXES)
def test_axes_are_checked_and_carried_in_their_place(name):
    header, cells, step = AXES[name]
    text = text_of(f"a,{header},b", lambda i: f"{A[i]},{cells(i)},{B[i]}")
    assert read(text)[0].steps[0].size == pytest.approx(step, rel=0.01)
    rows = deconvolved(text)
    assert [row[1:-1] for row in rows] == [line.split(",")[1:-1] for line in text.splitlines()]
    assert_close_normwise([numbers(rows, 0), numbers(rows, -1)], expected([A, B]), 1e-9)

    lines = text.splitlines(keepends=True)
    with pytest.raises(ValueError, match=r"not evenly spaced near line 21.*--time-column"):
        read("".join(lines[:20] + lines[21:]))


def test_an_uneven_axis_that_is_named_gives_a_notice():
    text = text_of("time,v", lambda i: f"{i + 5 * (i > 9)},{A[i]}")
    assert "not evenly spaced near line 12" in read(text, time_column="time")[1]


def test_measurements_with_the_name_of_an_axis_are_signals():
    text = text_of("time,T,frequency,min", lambda i: f"{i},{A[i]},{B[i]},{A[-i]}")
    assert read(text)[0].values.shape == (ROWS, 3)


def test_a_log_with_the_newest_first_is_deconvolved_in_time():
    rows = deconvolved(text_of("date,v", lambda i: f"{DAYS[-1 - i]:%F},{A[-1 - i]}"))
    assert rows[1][0] == f"{DAYS[-1]:%F}"
    assert_close_normwise(numbers(rows, 1)[::-1], expected(A), 1e-9)


def test_text_stays_text():
    labels = ["=1+1", "-2+3", "@x", "a, b", "µ²", "007x", 'say "hi"', "+A1"]
    with Path("y.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[f"{i - 3:+.2f}", A[i], labels[i % 8]] for i in range(ROWS)]
        csv.writer(file).writerows([["time", "=v", "note"], ["s", "V", ""], *rows])
    rows = deconvolved(Path("y.csv").read_text("utf-8"))
    assert rows[:2] == [["time", "'=v", "note"], ["s", "V", ""]]
    assert [row[0] for row in rows[4:7]] == ["-1.00", "+0.00", "+1.00"]
    assert [row[2] for row in rows[2:10]] == ["'=1+1", "'-2+3", "'@x", *labels[3:7], "'+A1"]


def test_a_table_keeps_its_style():
    np.save("k.npy", SKEWED)
    Path("y.csv").write_text(text_of("clock;v", lambda i: f"{i / 8};{A[i]}".replace(".", ",")))
    assert "'clock' of y.csv is time, an index" in run("deconvolve y.csv -k k.npy -o x.csv")
    assert list(pd.read_csv("x.csv", sep=";", decimal=",").dtypes) == [float, float]

    np.savetxt("y.dat", np.c_[np.arange(ROWS) / 8, A], header="t v")
    run(f"deconvolve y.dat -k k.npy -o x.dat {NOISE}")
    assert Path("x.dat").read_text().startswith("# t v\n")
    assert_close_normwise(np.loadtxt("x.dat")[:, 1], expected(A), 1e-9)
    said = run(f"deconvolve y.dat -k k.npy -o x.dat --mode valid {NOISE}")
    assert "does not keep the input's column 't'" in said


TIMED = text_of("time (s),a,b", lambda i: f"{i / 10},{A[i]},{B[i]}")


@pytest.mark.parametrize(
    ("kernel", "origin"),
    [
        ("0.2,0.5,0.3\n", 1),
        ("weight\n0.2\n0.5\n0.3\n", 1),
        (",0\n0,0.2\n1,0.5\n2,0.3\n", 1),
        ("index,h\n1,0.2\n2,0.5\n3,0.3\n", 1),
        ("lag,h\n-1,0.2\n0,0.5\n1,0.3\n", 1),
        (",lag,h\n0,-2,0.2\n1,-1,0.5\n2,0,0.3\n", 2),
        ("lag,h\n0,0.2\n1,0.5\n2,0.3\n", 0),
        ("h,lag\n0.3,0\n0.5,-1\n0.2,-2\n", 2),
        ("time (ms),h\n0,0.2\n100,0.5\n200,0.3\n", 0),
        ("t,h\n-0.2,0.2\n-0.1,0.5\n0,0.3\n", 2),
    ],
)
def test_a_kernels_own_axis_gives_its_origin(kernel, origin):
    rows = deconvolved(TIMED, kernel)
    assert_close_normwise(
        [numbers(rows, 1), numbers(rows, 2)], expected([A, B], origin=origin), 1e-9
    )


@pytest.mark.parametrize(
    ("kernel", "option"),
    [
        ("time,h\n0,0.2\n0.01,0.5\n0.02,0.3\n", "--ignore-step"),
        ("time (ms),h\n0,0.2\n0.1,0.5\n0.2,0.3\n", "--ignore-step"),
        ("time,h\n5.1,0.2\n5.2,0.5\n5.3,0.3\n", "--origin center"),
        ("-1,0.2\n0,0.5\n1,0.3\n", "--kernel-time-column 1"),
        ("lag,h\n-3,0.1\n-1,0.2\n0,0.5\n1,0.3\n", "--kernel-time-column none --kernel-columns h"),
        ("lag,h,error\n-1,0.2,0.01\n0,0.5,0.03\n1,0.3,0.01\n", "--kernel-columns h"),
        ("0.2,0.2\n0.5,0.5\n0.3,0.3\n", "--kernel-layout columns"),
        ("0\n0.2\n0.5\n0.3\n", "--kernel-header-rows 1"),
        ("0,2\n0,5\n0,3\n", "--kernel-decimal ,"),
    ],
)
def test_a_doubt_about_a_kernel_names_its_option(kernel, option):
    assert option.split()[0] in deconvolved(TIMED, kernel, status=1)
    assert len(deconvolved(TIMED, kernel, option)) == ROWS + 1


def test_kernels_go_to_the_signals_of_their_names():
    rows = deconvolved(TIMED, "b,a\n0.1,0.2\n0.8,0.5\n0.1,0.3\n")
    assert_close_normwise(numbers(rows, 1), expected(A), 1e-9)
    assert_close_normwise(numbers(rows, 2), expected(B, [0.1, 0.8, 0.1]), 1e-9)


def test_a_row_of_lags_is_not_taken_for_a_2d_kernel():
    np.save("y.npy", [A, B])
    Path("k.csv").write_text("-1,0,1\n0.2,0.5,0.3\n")
    assert "--kernel-layout" in run("deconvolve y.npy -k k.csv -o x.npy", 1)


def test_equal_kernels_are_one_kernel():
    assert deconvolved(TIMED, "a,b\n0.2,0.2\n0.5,0.5\n0.3,0.3\n") == deconvolved(TIMED)


def test_under_a_2d_kernel_a_bare_table_is_an_image():
    image = np.random.default_rng(0).normal(size=(14, 12)).round(3)
    taps = np.outer(SKEWED, SKEWED)
    np.savetxt("y.csv", image, delimiter=",")
    pd.DataFrame(taps).to_csv("k.csv")
    run(f"deconvolve y.csv -k k.csv -o x.csv {NOISE}")
    assert_close_normwise(np.loadtxt("x.csv", delimiter=","), expected(image, taps), 1e-6)


def test_memory_stays_near_the_size_of_the_text():
    text = "time,v\n" + "".join(f"{i / 100:.2f},{A[i % ROWS]}\n" for i in range(100_000))
    tracemalloc.start()
    try:
        assert len(read(text)[0].values) == 100_000
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 16 * len(text)
