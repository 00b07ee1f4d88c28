import numpy as np
import openpyxl
import pandas as pd
import pytest

from fewsense.errors import FewsenseError
from fewsense.files.fields import input_paths, open_fields


@pytest.fixture
def opened(tmp_path):
    def opened(*contents, **options):
        for index, content in enumerate(contents):
            (tmp_path / f"step{index}.csv").write_text(content, encoding="utf-8")
        return open_fields(tmp_path / "step*.csv", **options)

    return opened


@pytest.mark.parametrize(
    "names",
    [
        ["a2.csv", "a10.csv", "b1.csv"],
        ["t0.csv", "t0.25.csv", "t0.5.csv", "t1.csv"],
        ["data0.2.csv", "data0.9.csv", "data0.10.csv", "data0.11.csv"],
        ["t5e-05.csv", "t0.0001.csv"],
    ],
)
def test_natural_order(tmp_path, names):
    for name in names:
        (tmp_path / name).touch()
    assert [path.name for path in input_paths(tmp_path)] == names


def test_paths_that_name_nothing_or_no_format(tmp_path):
    with pytest.raises(FewsenseError, match="No file matches"):
        open_fields(tmp_path / "*.nc")
    (tmp_path / "a.doc").touch()
    with pytest.raises(FewsenseError, match="names no format"):
        open_fields(tmp_path / "a.doc")


@pytest.mark.parametrize("digits", [17, 7])
def test_shuffled_rows_are_matched_by_coordinates(opened, rng, digits):
    table = pd.DataFrame(
        rng.random((50, 4)), columns=["X (m)", "Y (m)", "V[i] (m/s)", "V[j] (m/s)"]
    )
    shuffled = table.sample(frac=1, random_state=0).iloc[:, ::-1]
    fields = opened(
        table.to_csv(index=False), shuffled.to_csv(index=False, float_format=f"%.{digits}g")
    )
    np.testing.assert_allclose(fields["V_y"], [table.iloc[:, 3]] * 2, rtol=1e-6)
    assert (fields["V_y"].units, fields["x"].units) == ("m/s", "m")
    assert "matched" in fields.attrs["notes"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("x,T (K)\n0,1\n1.5,2\n", "other points"),
        ("x,T (K)\n0,1\n", "other points"),
        ("x,T (C)\n0,1\n1,2\n", "'T' is in 'K'.*'C'"),
        ("x,T (K)\n0,1\n1,2..5\n", "line 3"),
        ("x,T (K)\n0,1\n,2\n", "line 3: the row has no x"),
    ],
)
def test_snapshots_that_disagree(opened, second, message):
    with pytest.raises(FewsenseError, match=message):
        opened("x,T (K)\n0,1\n1,2\n", second)


def test_a_time_column_orders_the_snapshots(opened):
    header = "Time,U:0,U:1,Points:0,vtkValidPointMask\n"
    fields = opened(
        header + "2,1,2,0,1\n2,3,4,1,0\n", header + "1,5,6,0,1\n1,7,8,1,1\n", variables="U"
    )
    assert fields["time"].values.tolist() == [1, 2]
    np.testing.assert_array_equal(fields["U_y"], [[6, 8], [2, np.nan]])


def test_openpiv_flags_become_gaps(opened):
    fields = opened("# x y u v flags mask\n1 1 2 3 0 0\n2 1 4 5 1 0\n")
    assert list(fields) == ["u", "v"]
    np.testing.assert_array_equal(fields["v"], [[3, np.nan]])


def test_files_of_one_name_are_labelled_by_their_folders(tmp_path):
    for case in ("hot", "cold"):
        (tmp_path / case).mkdir()
        (tmp_path / case / "out.csv").write_text("x,T\n0,1\n1,2\n")
    assert list(open_fields(tmp_path / "*/out.csv")["sample"]) == ["cold/out", "hot/out"]


STATIONS = {
    "wide": "date,007,B\n2024-01-01,1,2\n2024-01-02,3,\n",
    "long": "station,date,value,elev\n007,2024-01-02,3,9\n007,2024-01-01,1,9\nB,2024-01-01,2,8\n",
    "tidy": "date;site;variable;value\n2024-01-01;007;value;1\n"
    "2024-01-01;B;value;2,0\n2024-01-02;007;value;3\n",
    "transposed": "station,2024-01-01,2024-01-02\n007,1,3\nB,2,\n",
    "month names": "station,1 Jan 2024,2 Jan 2024\n007,1,3\nB,2,\n",
    "total row": "station,2024-01-01,2024-01-02\n007,1,3\nB,2,\nTotal,3,3\n",
    "totals": "date,007,B,Sum\n2024-01-01,1,2,3\n2024-01-02,3,,3\nAverage:,2,2,3\n",
    "split date": "year,month,day,007,B\n2024,1,1,1,2\n2024,1,2,3,\n",
}


@pytest.mark.parametrize("shape", STATIONS)
def test_station_tables_of_every_shape_agree(opened, tmp_path, shape):
    (tmp_path / "where.csv").write_text("Name,Latitude,Longitude\nB,50,8\nC,0,0\n007,51,9\n")
    fields = opened(STATIONS[shape], stations=tmp_path / "where.csv")
    assert list(fields) == ["value"]
    np.testing.assert_array_equal(fields["value"], [[1, 2], [3, np.nan]])
    assert fields["station"].values.tolist() == ["007", "B"]
    assert fields["lon"].values.tolist() == [9, 8]
    assert list(fields.indexes["time"]) == list(pd.date_range("2024-01-01", periods=2))


def test_wide_files_join_by_station_name(opened):
    fields = opened("t,a:u,b:u\n0,1,2\n1,3,4\n", "t,b:u,a:u\n2,6,5\n")
    np.testing.assert_array_equal(fields["u"], [[1, 2], [3, 4], [5, 6]])


def test_a_profile_is_a_long_table(opened):
    fields = opened("time,depth (m),T\n0,1,10\n0,2,11\n1,1,12\n1,2,13\n")
    np.testing.assert_array_equal(fields["T"], [[10, 11], [12, 13]])
    assert fields["z"].values.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4\n", "sample_dim=.*--sample-dim"),
        ("1,2,3\n4,5,6\n", "no header.*--sample-dim"),
        ("time,station,T\n0,a,1\n0,b,2\n0,a,3\n", "line 4: a second row"),
        ("time,station,T\n0,North,1\n0,b,2\n1,north,3\n", "line 4.*look like one station"),
        ("x y T p\n0 0 1 NaN\n1 0 2\n", "line 3: the row has 3 of 4 cells"),
        ("time,rig,T\n0,1,1\n0,2,2\n1,1,3\n1,2,3\n", "share their times"),
        ('VARIABLES="X","U"\nZONE I=3, F=POINT\n0 1\n1 2\n', "announces 3 points but has 2"),
        ('VARIABLES="X","U"\nZONE I=2, F=BLOCK\n0 1\n1\n', "2 variables but has 3 numbers"),
        ('VARIABLES="X","U"\nZONE I=2, F=BLOCK\n0 1\n2*5\n', "2\\*5.*point format"),
        ('VARIABLES="X","U"\nZONE I=3, VARLOCATION=([2]=CELLCENTERED)\n0 1 2\n', "cell-centred"),
        ('VARIABLES="X","U"\nZONE I=2, F=POINT\n0 1\n1 2x\n', "line 4"),
    ],
)
def test_unclear_tables_are_refused(opened, content, message):
    with pytest.raises(FewsenseError, match=message):
        opened(content)


def test_a_bare_matrix_opens_either_way(opened):
    np.testing.assert_array_equal(
        opened("1,2,3\n4,5,6\n", sample_dim="rows")["value"][0], [1, 2, 3]
    )
    np.testing.assert_array_equal(
        opened("1 2 3\n4 5 6\n", sample_dim="columns")["value"][0], [1, 4]
    )


def test_tecplot_zones_are_times_on_a_grid(opened):
    zone = 'ZONE T="a, I=9"\n I=2, J=2, DATAPACKING=POINT, SOLUTIONTIME={0}\n'
    zone += "0 0 {0}\n1 0 2\n0 5 3\n1 5 4\n"
    fields = opened(
        'TITLE="x"\nVARIABLES = "X"\n"Y"\n"P [Pa]"\n' + zone.format(0.5) + zone.format(1.5)
    )
    assert fields["P"].dims == ("time", "y", "x")
    assert fields["P"].sel(time=1.5, x=0).values.tolist() == [1.5, 3]


@pytest.mark.parametrize(
    "table",
    [
        "% x  y  T (K) @ k=1, q=2 T (K) @ k=3, q=2\n0 1 10 20\n1 1 30 NaN\n",
        '% x,y,"T (K) @ k=1, q=2","T (K) @ k=3, q=2"\n0,1,10,20\n1,1,30,NaN\n',
    ],
)
def test_comsol_parameter_sweeps(opened, table):
    fields = opened("% Model: a.mph\n% Dimension: 2\n% Nodes: 2\n% Length unit: mm\n" + table)
    assert fields["sample"].values.tolist() == ["k=1, q=2", "k=3, q=2"]
    np.testing.assert_array_equal(fields["T"], [[10, 30], [20, np.nan]])
    assert fields["x"].units == "mm"


def test_a_loggers_quantities_are_not_taken_for_one_field(opened):
    with pytest.raises(FewsenseError, match="different units"):
        opened('time,"Temp, °F (S/N: 1)","RH, % (S/N: 1)"\n0,31.4,79.6\n1,31.3,78.9\n')
    fields = opened('time,"Denver, CO","Austin, TX"\n0,31.4,79.6\n1,31.3,78.9\n')
    assert list(fields["station"].values) == ["Denver, CO", "Austin, TX"]


@pytest.mark.parametrize(
    ("zone", "elements"),
    [("I=2, J=2, F=BLOCK", ""), ("NODES=4, ELEMENTS=1, DATAPACKING=BLOCK", "1 2 4 3\n")],
)
def test_tecplot_blocks_hold_one_variable_after_the_other(opened, zone, elements):
    zone = f"ZONE {zone}, SOLUTIONTIME={{0}}\n0 1 0\n1 0 0\n5, 5\n{{0}} 2 3 0.4D+01\n{elements}"
    fields = opened('VARIABLES="X","Y","P"\n' + zone.format(0.5) + zone.format(1.5))
    table = fields.sel(time=1.5).to_dataframe().reset_index()
    assert table[["x", "y", "P"]].values.tolist() == [[0, 0, 1.5], [1, 0, 2], [0, 5, 3], [1, 5, 4]]


def test_xls_is_read_if_it_is_text_and_named_if_not(tmp_path):
    (path := tmp_path / "a.xls").write_text("x\tT\n0\t1\n1\t2\n")
    assert open_fields(path)["T"].values.tolist() == [[1, 2]]
    path.write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600))
    with pytest.raises(FewsenseError, match=r"old binary format \(\.xls\).*Save it as xlsx"):
        open_fields(path)


def test_stations_match_across_worksheets_and_ways_to_store_an_accent(opened, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About", 1])
    sheet = book.create_sheet("Places")
    for row in (["station", "x"], ["Su\u0308d", 5], ["B", 6]):
        sheet.append(row)
    book.save(tmp_path / "where.xlsx")
    fields = opened("t,S\u00fcd,B\n0,1,2\n1,3,4\n", stations=tmp_path / "where.xlsx")
    assert fields["x"].values.tolist() == [5, 6]


def test_a_sample_or_a_variable_may_be_called_like_a_total(opened):
    assert opened("case,a,b\nlow,1,2\nmean,3,4\n")["sample"].values.tolist() == ["low", "mean"]
    rows = "".join(f"{t},{x},total,{t + x}\n" for t in range(2) for x in range(2))
    assert opened("t,x,variable,value\n" + rows)["total"].values.tolist() == [[0, 1], [1, 2]]
