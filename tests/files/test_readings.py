from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

from fewsense.errors import FewsenseError
from fewsense.files.readings import read_readings
from fewsense.files.tables import write_table

NAMES = ["s01", "s02"]
CLEAN = "time,s01,s02\n2024-01-12 06:00,1.5,-2\n2024-01-13 18:30,,1234.25\n"
TIMES = pd.to_datetime(["2024-01-12 06:00", "2024-01-13 18:30"])


@pytest.fixture
def read(tmp_path):
    def read(content, names=NAMES, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_readings(path, names, **options)

    return read


def dated(first, second):
    return CLEAN.replace("2024-01-12 06:00", first).replace("2024-01-13 18:30", second)


SPELLINGS = {
    "clean": CLEAN,
    "windows": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "cp1252": CLEAN.replace("s01", "S01 (°C)").encode("cp1252"),
    "titles": "Logger 7\nSerial,12345\n\n" + CLEAN,
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands": CLEAN.replace("1234.25", '"1,234.25"'),
    "padded": CLEAN.replace(",", " , ").replace("\n", ",,\n\n,,,,\n"),
    "units row": CLEAN.replace("s02\n", "s02\nTS,degC,degC\n"),
    "remarks": CLEAN.replace("-2\n", "-2\n# battery 2 changed\ntime,s01,s02\n") + "End of file",
    "markers": CLEAN.replace(",,", ",-9999,").replace("-2", "−2"),
    "order": "V,s02,Date,s01,Time\n3,-2,2024-01-12,1.5,6:00\n3,1234.25,2024-01-13,NAN,18:30\n",
    "day first": dated("12.01.2024 06:00", "13.01.2024 18:30"),
    "month first": dated("1/12/24 6:00 AM", "1/13/24 6:30 PM"),
    "month names": dated("12-Jan-2024 06:00", '"Jan 13, 2024 18:30"'),
    "day counts": dated("45303.25", "45304.7708333333").replace("time", "Date"),
    "compact": dated("202401120600", "202401131830"),
    "short offsets": dated("2024-01-12T07:00+01", "2024-01-13T19:30+01"),
    "totals": CLEAN + "Total,1.5,1232.25\n",
    "offsets": dated("2024-01-12T07:00:00+01:00", "2024-01-13T18:30:00Z"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_like_the_clean_file(read, spelling):
    frame = read(SPELLINGS[spelling])
    assert list(frame) == NAMES
    assert list(frame.index) == list(TIMES)
    np.testing.assert_array_equal(frame, [[1.5, -2], [np.nan, 1234.25]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("s02", "s2"), "no column for 's02'; its columns are 'time', 's01', 's2'"),
        (CLEAN.replace("time", "s02"), "several columns for 's02'"),
        (CLEAN.replace("1234.25", "12x4"), "line 3: '12x4' in column 's02' is not a number"),
        (CLEAN.replace("1234.25", "1234,25"), "line 3: the row has more cells"),
        (CLEAN.replace("1234.25", '"1,234"'), "line 3: '1,234'.*decimals or thousands"),
        (dated("01/02/2024", "03/02/2024"), "line 2: the order of day and month.*day_first"),
        (dated("24-01-12", "24-01-11"), "order of day and month"),
        (dated("13/02/2024", "02/14/2024"), "line 3.*month first"),
        (dated("2024-02-28", "2024-02-30"), "line 3: '2024-02-30' is not a time"),
        (dated("2024-02-28 10:00", "2024-02-28 31:00"), "line 3: '31:00' is not a time"),
        (dated("2024-02-28", ""), "line 3: the row has no time"),
        (CLEAN + "time,s02,s01\n2024-01-14,1,2\n", "line 4: the header comes again"),
        ("", "is empty"),
        ("time,s01,s02\n", "no rows"),
        (bytes(range(256)), "not text"),
    ],
)
def test_bad_tables_name_the_line_and_the_cause(read, content, message):
    with pytest.raises(FewsenseError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    unclear = dated("01/02/2024", "03/02/2024").replace("1234.25", '"1,234"')
    assert read(unclear, day_first=True, decimal=".").index[1] == pd.Timestamp("2024-02-03")
    frame = read(unclear, day_first=False, decimal=".", missing=[-2])
    assert frame.index[1] == pd.Timestamp("2024-03-02")
    np.testing.assert_array_equal(frame["s02"], [np.nan, 1234])


def test_channels_may_swap_names_but_not_share_a_column(read):
    assert read(CLEAN, channels={"s01": "s02", "s02": "s01"})["s01"].iloc[0] == -2
    with pytest.raises(FewsenseError, match="would serve both"):
        read(CLEAN, channels={"s01": "s02"})
    with pytest.raises(FewsenseError, match="'s09', which is no sensor"):
        read(CLEAN, channels={"s01": "s09"})


def test_an_extra_quantity_is_noted_and_is_no_index(read):
    frame = read("battery,s01,s02,T\n3.1,1,2,20\n3.2,3,4,21\n")
    assert isinstance(frame.index, pd.RangeIndex)
    assert "'battery', 'T'" in frame.attrs["notes"]


def test_a_workbook_is_searched_for_the_sheet_with_the_sensors(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About", 1])
    sheet = book.create_sheet("Log")
    for row in (["Rig 2"], [], [None, "time", *NAMES], [None, datetime(2024, 1, 2), 1.5, "2.5"]):
        sheet.append(row)
    book.save(tmp_path / "log.xlsx")
    frame = read_readings(tmp_path / "log.xlsx", NAMES)
    assert frame.loc["2024-01-02"].tolist() == [1.5, 2.5]


INDEXES = {
    "dates": pd.date_range("2024-01-01", periods=3, freq="1500001us"),
    "days": pd.date_range("2024-01-01", periods=3),
    "360 days": xr.date_range("0001-02-29", periods=3, calendar="360_day", use_cftime=True),
    "seconds": pd.Index([0.1, 0.2, 0.1 + 0.2], name="time"),
    "durations": pd.to_timedelta([0, 1, 90000], unit="s").rename("time"),
    "labels": pd.Index(["10-20-30", "=1+1", "007"], name="sample"),
    "words": pd.Index(["idle", "may 5", "full"], name="sample"),
    "parameter": pd.Index([1.5, 2.5, 4.0], name="reynolds"),
    "count": pd.RangeIndex(3),
}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("kind", INDEXES)
def test_a_written_table_reads_back_identically(tmp_path, rng, kind, suffix):
    index = INDEXES[kind]
    values = rng.normal(size=(3, 3)) * [1e-12, 1, 1e9]
    values[1] = np.nan
    frame = pd.DataFrame(values, index, ["s01:u", "=cmd|x", "-a, b"]).astype({"s01:u": "f4"})
    write_table(frame, tmp_path / f"t{suffix}")
    calendar = getattr(index, "calendar", None)
    back = read_readings(tmp_path / f"t{suffix}", list(frame), calendar=calendar)
    np.testing.assert_array_equal(back, frame)
    assert list(back.index) == list(index)


def test_formulas_stay_text(tmp_path):
    frame = pd.DataFrame({"name": ["=1+1", "@x"], "x": [-1.0, 2.0]})
    write_table(frame, tmp_path / "t.csv", index=False)
    assert (tmp_path / "t.csv").read_text().split() == ["name,x", "'=1+1,-1.0", "'@x,2.0"]
    write_table(frame, tmp_path / "t.xlsx", index=False)
    cell = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")


@pytest.mark.parametrize(
    ("name", "channel", "rows", "last_time", "last"),
    [
        ("GP5W", "#1:oC", 1118, "2015-06-15 23:40", 22.8053),
        ("MX2301_HOBOmobile", "Temp", 986, "2018-05-13 14:23:23", 51.61),
        ("U23-001_HOBOware", "Temp, °F", 1000, "2017-02-23 16:00", 32.193),
    ],
)
def test_real_loggers(data, name, channel, rows, last_time, last):
    frame = read_readings(data / f"files/logger_csv/{name}.csv", ["a"], channels={channel: "a"})
    assert frame["a"].count() == len(frame) == rows
    assert (frame.index[-1], frame["a"].iloc[-1]) == (pd.Timestamp(last_time), last)


def test_a_remark_deep_in_a_long_file(read):
    frame = read("s01;s02\n" + "1,5;2,25\n" * 300_000 + "battery changed\n0,5;1\n")
    assert frame.sum().tolist() == [450_000.5, 675_001]
    assert "line 300002" in frame.attrs["notes"]


def test_a_word_that_starts_like_a_month_is_no_date(read):
    frame = read("time,where,s01,s02\n0.5,Junction 5,1,2\n1.5,Junction 5,3,4\n")
    assert list(frame.index) == [0.5, 1.5]


def test_a_row_shorter_than_most_is_named(read):
    assert "line 3." in read("time,s01,s02\n0,1,2\n1,2\n2,1,2\n3,1,\n").attrs["notes"]
    assert "short" not in read("time,s01,s02,event\n0,1,2\n1,1,2,Logged\n2,1,2\n").attrs["notes"]
