import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from nlpca.datasets.simulated import simulated_pacific
from nlpca.errors import InputError
from nlpca.reading.index_files import read_index

TIME = pd.date_range("1998-01-01", periods=36, freq="MS")
VALUES = np.round(2 * np.sin(np.arange(1, 37)), 2)
VALUES[14] = np.nan
SEASONS = ["DJFMAMJJASONDJ"[month : month + 3] for month in range(12)]
MONTHS = list(TIME[:12].strftime("%b"))


def by_month(row, gap="-99.9"):
    cells = [gap if np.isnan(value) else f"{value:.2f}" for value in VALUES]
    return "".join(
        row.format(t=t, v=v, i=i, season=SEASONS[i % 12], year=1998 + i / 12) + "\n"
        for i, (t, v) in enumerate(zip(TIME, cells, strict=True))
    )


def by_year(cell, gap=-99.9, end="", scale=1):
    rows = np.nan_to_num(VALUES * scale, nan=gap).reshape(3, 12)
    return "".join(
        f"{1998 + i}{''.join(map(cell.format, row))}{end}\n" for i, row in enumerate(rows)
    )


DAYS = pd.date_range("1999-12-20", "2000-03-10")
DAILY = np.round(np.sin(np.arange(1, DAYS.size + 1)), 2)


def by_day(row, days=DAYS):
    return "".join(row.format(t=t, v=v) + "\n" for t, v in zip(days, DAILY, strict=False))


CSV = "date,oni\n" + by_month("{t:%Y-%m-%d},{v}")
CPC_HEADER = "YEAR " + " ".join(MONTHS).upper() + "\n"
FILES = {
    "cpc seasons": " SEAS YR TOTAL ANOM\n" + by_month("  {season} {t:%Y}  26.5  {v}"),
    "cpc months": " YR MON TOTAL ClimAdjust ANOM\n" + by_month("{t.year} {t.month} 26.1 26.4 {v}"),
    "cpc run together": "SEA LEVEL PRESS\n\n" + CPC_HEADER + by_year("{:6.5g}", -999.9),
    "psl": " 1998 2000\n" + by_year("{:8.2f}", -88) + " -88\n ONI\n As of 09/20/2015, uses V5\n",
    "cru": by_year("{:7.2f}", -99.99, end="   0.12"),
    "bom": by_month("{t:%Y%m},{v}     "),
    "years across": "Year," + ",".join(MONTHS) + ",Annual\n" + by_year(",{}", np.nan, end=",0.1"),
    "other language": "Jahr Jan Feb Mrz Apr Mai Jun Jul Aug Sep Okt Nov Dez\n" + by_year(" {}"),
    "months reversed": "".join(
        ",".join(line.split()[::-1]) + "\n" for line in (CPC_HEADER + by_year(" {}")).splitlines()
    ),
    "numbered months": "Year;" + ";".join(map(str, range(1, 13))) + "\n" + by_year(";{}"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": by_month("{t.year} {t.month} {v}").replace(".", ","),
    "quoted decimal commas": by_month('"{t:%Y-%m}","{v}"').replace(".", ","),
    "title": "Nino 3.4, 1998-2000,\nExported,2024-03-05\n,\n" + CSV + ",\nMean,0.02\n",
    "windows": "\ufeff" + CSV.replace("\n", "\r\n\r\n"),
    "comments": "# 1998 onwards, 3 years\n" + CSV.replace("1999-01", "# revised 2001\n1999-01"),
    "repeated header": CSV.replace("1999-01", "date,oni\n1999-01"),
    "newest first": "".join(CSV.splitlines(keepends=True)[:0:-1]),
    "row numbers": ",time,oni\n" + by_month("{i},{t:%Y-%m-%d %H:%M:%S},{v}", gap=""),
    "units row": "time,oni\nUTC,degC\n" + by_month("{t:%Y-%m-16T12:00:00Z},{v}", gap="NaN"),
    "date last": "oni,label,date\n" + by_month("{v},La Nina,{t:%Y/%m}", gap="NA"),
    "year month day": "Year\tMonth\tDay\tONI\n" + by_month("{t.year}\t{t:%B}\t15\t{v}", "1e20"),
    "true minus": by_month("{t:%Y-%m}|{v}").replace("|-", "|\u2212"),
    "absent row": CSV.replace("1999-03-01,-99.9\n", ""),
    "decimal years": by_month("{year:.2f} {v}", gap="-9.99"),
    "decimals that look like years": by_month("{year:.4f} {v}"),  # 1998.1667
    "month and decimal year": by_month("{t.year} {t.month} {year:.3f} {v}"),
    "360-day dates": by_month("{t:%Y-%m}-30,{v}"),
    "seasons across": "Year " + " ".join(SEASONS) + "\n" + by_year(" {}"),
}
SPELLINGS = ["%d/%m/%Y", "%m/%d/%Y", "15.%m.%Y", "%b %Y", "%Y-%b", "%d-%b-%Y", "%B %d, %Y"]
SPELLINGS += ["%m/%Y", "%m.%Y", "%Y%m%d", "%YM%m", "%Y.%m", "%m/%d/%Y 12:00 AM"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("index") / "index.txt"

    def read(text, **options):
        path.write_bytes(text.encode(options.get("encoding", "utf-8")))
        return read_index(path, **options)

    return read


def assert_is_the_series(index):
    np.testing.assert_array_equal(index.time, TIME)
    np.testing.assert_allclose(index, VALUES, atol=1e-6)


@pytest.mark.parametrize("layout", FILES)
def test_every_layout_gives_the_same_series(read, layout):
    assert_is_the_series(read(FILES[layout]))


@given(spelling=st.sampled_from(SPELLINGS), separator=st.sampled_from(",;\t|"))
def test_every_spelling_of_dates_gives_the_same_series(read, spelling, separator):
    assert_is_the_series(read(by_month(f'"{{t:{spelling}}}"{separator}{{v}}')))


@pytest.mark.parametrize(
    ("text", "cause", "option"),
    [
        (by_month("{t:%b-%y},{v}"), "'Jan-98'.*century=", {"century": 1900}),
        (by_month("{t:%d/%m/%y},{v}"), "century=", {"century": 1900}),
        ("date,a,b\n" + by_month("{t:%Y-%m},0.5,{v}"), r"1 \(a\), 2 \(b\)", {"column": "B"}),
        (by_month("{t:%Y-%m},0.5,{v}"), "column=", {"column": 2}),
        (by_month("{t:%Y-%m},{v}", gap="-888"), "line 15.*missing=-888", {"missing": -888}),
        (
            "YR MON NINO3 ANOM NINO4 ANOM\n" + by_month("{t:%Y %m} 26.1 0.5 28.2 {v}"),
            "NINO3 ANOM",
            {"column": "nino4 anom"},
        ),
        (
            f"SLP\nANOMALY\n{CPC_HEADER}{by_year('{:7.2f}', scale=2)}"
            f"SLP\nSTANDARDIZED DATA\n{CPC_HEADER}{by_year('{:7.2f}')}",
            "ANOMALY.*STANDARDIZED",
            {"column": "standardized"},
        ),
    ],
    ids=["month-year", "short year", "names", "numbers", "odd code", "repeated names", "tables"],
)
def test_an_open_choice_names_the_option_that_settles_it(read, text, cause, option):
    with pytest.raises(InputError, match=cause):
        read(text)
    assert_is_the_series(read(text, **option))


@pytest.mark.parametrize("others", ["1011.2 1008.4", "1511.2 1508.4"])
def test_pressures_and_heights_are_not_taken_for_dates(read, others):
    text = "Year Month SOI Tahiti Darwin\n" + by_month("{t.year} {t.month} {v} " + others)
    assert_is_the_series(read(text, column="SOI"))


@pytest.mark.parametrize("layout", FILES)
def test_seasons_and_the_name_oni_declare_a_look_ahead(read, layout):
    declared = "seasons" in layout or "oni" in FILES[layout].lower()
    assert read(FILES[layout]).attrs.get("look_ahead", 0) == declared


def test_a_look_ahead_survives_a_netcdf_file(tmp_path):
    index = xr.DataArray(VALUES, {"time": TIME}, name="oni", attrs={"look_ahead": 2})
    index.to_netcdf(tmp_path / "oni.nc")
    assert read_index(tmp_path / "oni.nc").look_ahead == 2


def test_day_and_month_are_not_guessed(read):
    text = "01/02/2000,0.5\n02/03/2000,0.7\n"
    with pytest.raises(InputError, match=r"line 1.*day_first"):
        read(text)
    assert read(text, day_first=True).time.dt.month.values.tolist() == [2, 3]
    assert read(text, day_first=False).time.dt.month.values.tolist() == [1, 2]


def test_another_encoding_is_an_option(read):
    assert_is_the_series(read(CSV, encoding="utf-16"))


def test_nines_among_values_of_their_size_are_values(read):
    assert read("200001,11.3\n200002,-9.9\n200003,-20.1\n").values[1] == -9.9


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row"),
        ("<html>Not found</html>", "no row"),
        (CSV + "1998-02-15,0.3\n", "line 3 and line 38 both give 1998-02"),
        (CSV.replace("-99.9", "1.2.3"), r"line 16: '1\.2\.3' is not a number"),
        (CSV.replace("01,1.68", "01,about 1.68"), "line 2: 'about"),
        ("date,total,anom\n" + by_month("{t:%Y-%m},26.5,({v})"), "line 2.*not a number"),
        (CSV + "2001-01-01,O.5\n", "line 38"),
        (CSV.replace("1999-03-01", "l999-03-01"), "line 16.*not a date"),
        (CSV.replace("1998-01-01", "199B-01-01"), "line 2.*not a date"),
        (CSV.replace("1999-03-01", "1999-13-01"), "line 16.*no month"),
        (CSV.replace(".", ","), "decimal marks"),
        (by_year(" {}").replace(" -99.9", ""), "line 2 has 11 values"),
        (by_year(" {}", end=" 0.1 0.2"), "neither a month nor twelve values"),
        ("year,oni\n1998,0.5\n1998,0.7\n", "line 2 and line 3 both give 1998"),
        ("1998-02-27,0.5\n1998-02-28,0.7\n1998-02-29,0.1\n", "line 3.*its month lacks"),
        ("year,month,day,x\n1998,1,1,0.5\n1998,1,32,0.7\n", "line 3: '32' is not a day"),
        ("01/01/1998,0.5\n02/01/1998,0.7\n03/01/1998,0.1\n", "day_first"),
        (by_day("{t:%Y-%m-%d} 00:00,{v}\n{t:%Y-%m-%d} 12:00,NA"), "line 1 and line 2.*Clock"),
        (by_day("{t:%Y %m %d} {v}\n{t:%Y %m %d} 0.5"), "line 1 and line 2.*Clock"),
        (by_month("{t:%Y %m} 1 {v}\n{t:%Y %m} 2 {v}"), "several series"),
        ("Year," + ",".join(MONTHS[6:] + MONTHS[:6]) + "\n" + by_year(",{}"), "January to Dec"),
        ("year,month,oni\n1998,1,0.5\n,2,0.6\n", "line 3.*not a date"),
        ("200001,-999\n200002,-999\n", "all its values are missing"),
    ],
    ids=lambda text: repr(text[-20:]),
)
def test_a_faulty_file_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("offsets", "attrs"),
    [
        (np.arange(36) * 30 + 15, {"units": "days since 1998-01-01", "calendar": "360_day"}),
        (np.arange(36) + 456.5, {"units": "months since 1960-01-01", "calendar": "360"}),
    ],
)
def test_netcdf(tmp_path, offsets, attrs):
    values = np.nan_to_num(VALUES, nan=-99.9).astype("float32")[:, None]
    variables = {"oni": (("T", "lat"), values), "other": ("T", np.zeros(36))}
    xr.Dataset(variables, {"T": ("T", offsets, attrs)}).to_netcdf(tmp_path / "index.nc")
    with pytest.raises(InputError, match=r"oni.*other"):
        read_index(tmp_path / "index.nc")
    assert_is_the_series(read_index(tmp_path / "index.nc", column="oni"))


def test_a_field_or_an_absent_file_is_not_an_index(tmp_path):
    with pytest.raises(InputError, match="no index file"):
        read_index(tmp_path / "sst.nc")
    simulated_pacific(years=3)[:3].to_netcdf(tmp_path / "sst.nc")
    with pytest.raises(InputError, match="no series"):
        read_index(tmp_path / "sst.nc")


@pytest.mark.parametrize(
    ("file", "column", "first", "last"),
    [
        ("oni.ascii.txt", None, ("1950-01", -1.53), ("2025-07", -0.17)),
        ("oni.data", None, ("1950-01", -1.53), ("2021-01", -1.06)),
        ("detrend.nino34.ascii.txt", None, ("1950-01", -1.62), ("2023-09", 1.59)),
        ("soi.cpc.txt", "standardized", ("1951-01", 1.5), ("2025-01", 0.2)),
        ("soi_monthly.bom.txt", None, ("1876-01", 11.3), ("2024-08", 7.8)),
    ],
)
def test_published_files(data_dir, file, column, first, last):
    index = read_index(data_dir / "indices" / file, column=column)
    assert index.attrs.get("look_ahead", 0) == file.startswith("oni")
    index = index.to_series()
    assert [(f"{index.index[i]:%Y-%m}", index.iloc[i]) for i in (0, -1)] == [first, last]
    assert index.notna().all()


@pytest.mark.parametrize("at", [0, -1])
def test_a_damaged_row_at_an_end_is_never_dropped_in_silence(tmp_path, caplog, at):
    def read(row):
        rows = by_month("{t.year} {t.month} {v}").splitlines()
        rows[at] = row
        (file := tmp_path / "index.txt").write_text("\n".join(rows))
        return read_index(file)

    line = at % 36 + 1
    with pytest.raises(InputError, match=f"line {line}: 'l998' is not a date"):
        read("l998 1 0.5")
    for row in ("???? 1 0.5", "19981 0.5"):  # either could be a title or a footer
        caplog.clear()
        assert read(row).size == 35
        assert f"Left out line {line}," in caplog.text


@pytest.mark.parametrize("layout", FILES)
def test_titles_and_footers_are_not_reported_as_damaged_rows(tmp_path, caplog, layout):
    (file := tmp_path / "index.txt").write_text(FILES[layout], encoding="utf-8")
    read_index(file)
    assert ("Left out" in caplog.text) == ("Mean" in FILES[layout])  # "Mean 0.02" could be a row


DAILY_FILES = {
    "columns": by_day("{t.year} {t.month} {t.day} {v}"),
    "columns backwards": by_day("{t:%d %b %Y} {v}"),
    "headed": "Month,Day,Year,x\n" + by_day("{t:%m,%d,%Y},{v}"),
    "other language": "Jahr;Monat;Tag;x\n" + by_day("{t:%Y;%m;%d};{v}"),
    "repeated header": by_day("{t:%Y,%m,%d},{v}").replace("2000,01,15", "y,m,d,x\n2000,01,15"),
    "newest first": "".join(by_day("{t:%F},{v}").splitlines(keepends=True)[::-1]),
}
for spelling in ("%F", "%d/%m/%Y", "%m/%d/%Y", "%Y%m%d", "%d%b%Y", "%B %d, %Y", "%F 12:00"):
    DAILY_FILES[spelling] = by_day(f"{{t:{spelling}}};{{v}}")


@pytest.mark.parametrize("layout", DAILY_FILES)
def test_every_daily_layout_gives_the_same_series(read, layout):
    index = read(DAILY_FILES[layout])
    np.testing.assert_array_equal(index.time, DAYS)
    np.testing.assert_array_equal(index, DAILY)


@given(absent=st.sets(st.integers(1, DAYS.size - 2), max_size=15), leap_day=st.booleans())
def test_absent_days_are_nan_but_29_february_is_not_added(read, absent, leap_day):
    leap = DAYS.get_loc("2000-02-29")
    absent = absent - {leap} if leap_day else absent | {leap}
    rows = by_day("{t:%F},{v}").splitlines()
    index = read("\n".join(row for n, row in enumerate(rows) if n not in absent)).to_series()
    expected = pd.Series(DAILY, DAYS).mask(np.isin(range(DAYS.size), list(absent)))
    assert index.to_dict().keys() == set(DAYS if leap_day else DAYS.delete(leap))
    np.testing.assert_array_equal(index, expected[index.index])


@pytest.mark.parametrize(
    "days",
    [
        pd.date_range("1999-12-01", periods=30, freq="7D"),
        DAYS[DAYS.day.isin([1, 6, 11, 16, 21, 26])],
        DAYS[DAYS.day.isin([1, 11, 21])],
        DAYS[DAYS.day.isin([1, 16])],
        xr.date_range("2001-01-20", periods=60, calendar="360_day"),
        xr.date_range("1659-01-20", periods=60, calendar="proleptic_gregorian", use_cftime=True),
    ],
    ids=["weeks", "pentads", "dekads", "half months", "360 days", "1659"],
)
@pytest.mark.parametrize(
    "row", ["{t.year}-{t.month}-{t.day},{v}", "{t.year} {t.month} {t.day} {v}"]
)
def test_other_steps_and_calendars_keep_their_dates(read, days, row):
    index = read(by_day(row, days))
    assert list(index.indexes["time"]) == list(days)
    np.testing.assert_array_equal(index, DAILY[: days.size])


def test_one_value_a_year_lies_on_a_yearly_axis(read):
    index = read("year,storms,oni\n1998,3,0.5\n1999,8,0.1\n2001,5,0.2\n", column="storms")
    np.testing.assert_array_equal(index.time, pd.date_range("1998", "2001", freq="YS"))
    np.testing.assert_array_equal(index, [3, 8, np.nan, 5])
    assert "look_ahead" not in read("year,oni\n1998,0.5\n1999,0.7\n").attrs


@pytest.mark.parametrize("row", ["{}-07,0.5", "{} 7 0.5", "{} Jul 0.5"])
def test_one_month_a_year_lies_on_a_monthly_axis(read, row):
    index = read("\n".join(map(row.format, (1998, 1999))))
    np.testing.assert_array_equal(index.time, TIME[6:19])


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("step", ["6h", "D", "5D", "YS"])
def test_netcdf_keeps_its_dates_and_pads_absent_days(tmp_path, step, calendar):
    start = "2000-01-01" if step == "YS" else "2000-02-10 12:00"
    time = xr.date_range(start, periods=36, freq=step, calendar=calendar)
    whole = xr.DataArray(VALUES, {"time": ("time", time, {"standard_name": "time"})}, name="oni")
    (whole.dropna("time") if step == "D" else whole).to_netcdf(tmp_path / "index.nc")
    index = read_index(tmp_path / "index.nc")
    assert list(map(str, index.indexes["time"])) == list(map(str, time))
    np.testing.assert_array_equal(index, VALUES)
    assert index.time.standard_name == "time"
    assert "look_ahead" not in index.attrs


@pytest.mark.parametrize(
    ("name", "title", "heading", "ahead"),
    [
        ("cpc_oni_v5", "", "value", 1),
        ("RONI", "", "anom", 1),
        ("monitoring", "Macaroni", "value", 0),
        ("nino34", "Oceanic Niño Index, from Niño 3.4", "value", 1),
        ("index", "Values of the ONI", "value", 1),
        ("index", "Niño 3.4 from ERSST, 3-month running mean", "nino34", 1),
        ("index", "Niño 3.4, 13-month running mean", "value", 0),
        ("index", "Niño 3.4, the input to the ONI (a 3-month running mean)", "value", 0),
        ("index", "Niño 3.4, not a 3-month running mean", "value", 0),
        ("nino34", "The ONI is the 3-month running mean of these", "value", 0),
        ("oni", "", "nino34", 0),
    ],
)
def test_look_ahead_follows_the_words_of_a_file(tmp_path, name, title, heading, ahead):
    table = f"date,{heading}\n" + by_month("{t:%Y-%m},{v}")
    for text in (f"{title}\n{table}", table + title):
        (file := tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
        assert read_index(file).attrs.get("look_ahead", 0) == ahead


def test_an_oni_beside_other_series_lends_them_no_look_ahead(tmp_path):
    long_name = {"long_name": "Oceanic Nino Index"}
    series = {"sst": ("time", VALUES), "oni": ("time", VALUES), "x": ("time", VALUES, long_name)}
    dataset = xr.Dataset(series, {"time": TIME})
    dataset.to_netcdf(tmp_path / "oni.nc")
    dataset.to_dataframe().to_csv(tmp_path / "oni.csv")
    for file, expected in (("oni.nc", [0, 1, 1]), ("oni.csv", [0, 1, 0])):
        indices = [read_index(tmp_path / file, column=name) for name in series]
        assert [index.attrs.get("look_ahead", 0) for index in indices] == expected


def test_the_published_daily_mjo_index(data_dir):
    index = read_index(file := data_dir / "indices/rmm.74toRealtime.txt", column=1)
    values = np.loadtxt(file, usecols=3)
    np.testing.assert_array_equal(index.time, pd.date_range("1974-06-01", "2022-11-27"))
    np.testing.assert_array_equal(index, np.where(values > 1e30, np.nan, values))
