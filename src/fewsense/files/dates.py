"""Times as loggers and spreadsheets spell them. Day and month are never guessed."""

import re
from contextlib import suppress
from itertools import takewhile

import cftime
import dateutil.parser
import numpy as np
import pandas as pd
import xarray as xr

from fewsense.files.headers import names_sample, names_time, split_unit
from fewsense.files.sheets import Sheet

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DATE = re.compile(
    r"(?i)\d{4}([-/.])\d\d?\1\d\d?(?![\d.])|\d\d?([-/.]) ?\d\d?\2 ?(\d{4}|\d\d)(?![\d.])"
    rf"|\d{{4}}-\d\d$|.*\b{_MONTH}\b.*\d"
)
_COMPACT = re.compile(r"^((?:19|20)\d\d[01]\d[0-3]\d)(?:T?(\d\d)(\d\d)(\d\d)?)?(?:\.0)?$")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?|(\d\d)(\d\d))")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_CLOCK = re.compile(
    r"(?i)(\d+):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?"
    r"\s*(Z|UTC|GMT)?\s*(?:([-+])(\d\d):?(\d\d)?)?"
)
_DATE_THEN_CLOCK = re.compile(r"^(.*?)(?:[T ,_]+(\d\d?:\d\d.*))?$", re.DOTALL)
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_DAY_FIRST = "day_first=True or False (--day-first, --month-first)"
Day = tuple[int, int, int]


def time_columns(sheet: Sheet, among: list[int]) -> list[int]:
    """Return the column that holds the time, a date's and a clock's, year to day, or none."""
    firsts = {column: _first_cell(sheet, column) for column in among}
    named = [column for column in among if names_time(split_unit(sheet.header[column])[0])]
    dates = [c for c in dict.fromkeys(named + among) if is_date(firsts[c])]
    # A case may be called 10-20-30 or "may 5".
    dates = [c for c in dates if not names_sample(sheet.header[c]) or _YEAR_FIRST.match(firsts[c])]
    clocks = [column for column in among if _CLOCK.fullmatch(firsts[column])]
    dates = dates or [c for c in named if _is_compact_date(sheet, c)]
    if dates:
        return dates[:1] if ":" in firsts[dates[0]] else dates[:1] + clocks[:1]
    headers = {sheet.header[column].casefold(): column for column in among}
    parts = [headers[part] for part in takewhile(headers.__contains__, _PARTS)]
    return parts if len(parts) >= 3 else (named or clocks)[:1]


def is_date(text: str) -> bool:
    """Say whether the text starts with a date, in any spelling."""
    return bool(_DATE.match(text))


def _first_cell(sheet: Sheet, column: int) -> str:
    cells = sheet.body[column]
    cells = cells if pd.notna(cells.iat[0]) else cells.dropna()
    return str(cells.iat[0]).strip() if len(cells) else ""


def _is_compact_date(sheet: Sheet, column: int) -> bool:
    digits = _COMPACT.match(_first_cell(sheet, column))
    return bool(digits and (digits[2] or "dat" in sheet.header[column].casefold()))


def read_labels(sheet: Sheet, columns: list[int]) -> tuple[pd.Index, bool]:
    """Return what those columns call each row's sample, and whether it is a time."""
    if time_columns(sheet, columns):
        return read_times(sheet, columns), True
    codes, words = sheet.distinct(columns[0])
    for kind in (int, float):
        with suppress(ValueError):
            if [str(kind(word)) for word in words] == words:  # 007 stays text
                return pd.Index([kind(word) for word in words])[codes], False
    return pd.Index(words)[codes], False


def read_times(sheet: Sheet, columns: list[int]) -> pd.Index:
    """Return the times in those columns: dates, durations, or plain numbers."""
    column = columns[0]
    cells = sheet.body[column]
    if (blank := sheet.body[columns].isna().any(axis=1)).any():
        raise sheet.error(blank.idxmax(), "the row has no time. Fill it in or delete the row.")
    first = _first_cell(sheet, column)
    if len(columns) >= 3:
        rows = np.array([sheet.numbers(column) for column in columns]).T.tolist()
        spelt = [
            "{:04.0f}-{:02.0f}-{:02.0f} {:02.0f}:{:02.0f}:{:09.6f}".format(*row, 0, 0, 0)
            for row in rows
        ]
        return _dates(sheet, pd.Series(spelt, cells.index))
    if _is_compact_date(sheet, column):
        cells = sheet.text(column).str.replace(_COMPACT, _spelt_out, regex=True)
    elif _CLOCK.fullmatch(first):
        return pd.Index(_clocks(sheet, sheet.text(column), latest=np.inf) / np.timedelta64(1, "s"))
    elif re.match(r"-?\d+ days? ", first):
        with_nat = pd.to_timedelta(cells, errors="coerce")
        if with_nat.isna().any():
            raise _no_time(sheet, cells, cells[with_nat.isna()].iloc[0])
        return pd.TimedeltaIndex(with_nat)
    elif not is_date(first):
        return _numbers(sheet, column)
    if len(columns) == 2:
        cells = cells.astype(str) + " " + sheet.text(columns[1]).astype(str)
    return _dates(sheet, cells)


def _spelt_out(digits: re.Match[str]) -> str:
    return "{} {}:{}:{}".format(*digits.groups("00")) if digits[2] else digits[1]


def _numbers(sheet: Sheet, column: int) -> pd.Index:
    """Return plain numbers, unless a column of dates holds a spreadsheet's day counts."""
    cells, header = sheet.body[column], sheet.header[column]
    numbers = pd.Index(cells if cells.dtype.kind == "i" else sheet.numbers(column))
    if split_unit(header)[1] or not 20_000 < numbers.min() <= numbers.max() < 55_000:  # 1954–2050
        return numbers
    if "dat" not in header.casefold():
        sheet.request.note(
            f"{header!r} is read as numbers; if they are a spreadsheet's dates, call it 'date'."
        )
        return numbers
    sheet.request.note(f"The numbers in {header!r} are read as Excel's days since 1899-12-30.")
    return pd.to_datetime(numbers, unit="D", origin="1899-12-30").round("s")


def _dates(sheet: Sheet, cells: pd.Series) -> pd.Index:
    if isinstance(cells.dtype, np.dtypes.DateTime64DType):
        return pd.DatetimeIndex(cells)
    first = str(cells.iloc[0])
    if not sheet.request.calendar and re.match(r"(1[7-9]|2[01])\d\d-", first) and len(first) <= 19:
        # The slower way reads more spellings, and names the line that fails.
        with suppress(ValueError):
            if (dates := pd.DatetimeIndex(pd.to_datetime(cells, format="ISO8601"))).tz is None:
                return dates
    codes = pd.factorize(cells)[0]  # a long table repeats each time for every point
    return _spelt_dates(sheet, cells.iloc[np.unique(codes, return_index=True)[1]])[codes]


def _spelt_dates(sheet: Sheet, cells: pd.Series) -> pd.Index:
    pairs = [_DATE_THEN_CLOCK.findall(str(cell).strip())[0] for cell in cells.tolist()]
    parts = pd.DataFrame(pairs, index=cells.index, dtype=object)
    codes, spellings = pd.factorize(parts[0])
    day_first = _day_first(sheet, parts[0], list(spellings))
    clocks = _clocks(sheet, parts[1], latest=24)
    calendar = sheet.request.calendar
    kind = type(cftime.num2date(0, "days since 2000-01-01", calendar)) if calendar else _midnight
    days = []
    for spelling in spellings:
        try:
            days.append(kind(*_day(spelling, day_first)))
        except (ValueError, OverflowError):
            raise _no_time(sheet, parts[0], spelling) from None
    if calendar:
        return xr.CFTimeIndex(np.array(days)[codes] + clocks.astype(object))
    return pd.DatetimeIndex(np.array(days)[codes] + clocks)


def _midnight(year: int, month: int, day: int) -> np.datetime64:
    return np.datetime64(f"{year:04}-{month:02}-{day:02}")


def _no_time(sheet: Sheet, cells: pd.Series, cell: str) -> Exception:
    return sheet.error(
        (cells == cell).idxmax(),
        f"{cell!r} is not a time in the {sheet.request.calendar or 'standard'} calendar. Write it "
        "like 2024-01-31 13:45:00, or delete the row.",
    )


def _day(spelling: str, day_first: bool) -> Day:
    if match := _YEAR_FIRST.fullmatch(spelling):
        return int(match[1]), int(match[2] or match[4]), int(match[3] or match[5] or 1)
    if match := _YEAR_LAST.fullmatch(spelling):
        first, second, year = map(int, match.groups())
        if len(match[3]) == 2:
            year += 2000 if year < 69 else 1900  # as POSIX has it
        return (year, second, first) if day_first else (year, first, second)
    numbers = re.findall(r"\d+", spelling)
    if not is_date(spelling) or not (len(numbers) == 2 or re.search(r"\d{4}", spelling)):
        raise ValueError(spelling)
    date = dateutil.parser.parse(spelling, default=pd.Timestamp(2000, 1, 1).to_pydatetime())
    return date.year, date.month, date.day


def _day_first(sheet: Sheet, cells: pd.Series, spellings: list[str]) -> bool:
    """Return the order that the dates prove, or that the caller stated."""
    if sheet.request.day_first is not None:
        return sheet.request.day_first
    matches = [match for spelling in spellings if (match := _YEAR_LAST.fullmatch(spelling))]
    by_day = [match[0] for match in matches if int(match[1]) > 12]
    by_month = [match[0] for match in matches if int(match[2]) > 12]
    unclear = [match[0] for match in matches if int(match[1]) != int(match[2])]
    if by_day and by_month:
        raise sheet.error(
            (cells == by_month[0]).idxmax(),
            f"{by_month[0]!r} has the month first, but {by_day[0]!r} the day. Use one order.",
        )
    # 24-01-15 may also start with its year, unless the first number changes the faster.
    year_first = all(len(match[3]) == 2 for match in matches) and (
        len({match[1] for match in matches}) <= len({match[3] for match in matches})
    )
    if by_month or not unclear or (by_day and not year_first):
        return not by_month
    raise sheet.error(
        (cells == unclear[0]).idxmax(),
        f"the order of day and month in {unclear[0]!r} is ambiguous, and no other row settles it. "
        f"Give {_DAY_FIRST}, or write dates like 2024-01-31.",
    )


def _clocks(sheet: Sheet, cells: pd.Series, latest: float) -> np.ndarray:
    """Return the time since midnight, in UTC where a zone is given."""
    codes, spellings = pd.factorize(cells)
    seconds = np.zeros(len(spellings))
    for index, spelling in enumerate(spellings):
        match = _CLOCK.fullmatch(spelling or "0:00")
        if not match or int(match[1]) > latest or int(match[2]) > 59:
            raise _no_time(sheet, cells, spelling)
        hour, minute, second, half, _, sign, zone_hours, zone_minutes = match.groups("")
        hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
        seconds[index] = 3600 * hours + 60 * int(minute) + float(second.replace(",", ".") or 0)
        if sign:
            seconds[index] -= int(f"{sign}1") * (
                3600 * int(zone_hours) + 60 * int(zone_minutes or 0)
            )
            sheet.request.note("Times with an offset are converted to UTC.")
    nanoseconds = np.round(seconds * 1e9).astype("timedelta64[ns]")
    coarse = nanoseconds.astype("timedelta64[us]")  # which reaches years before 1678
    return (coarse if sheet.request.calendar or (coarse == nanoseconds).all() else nanoseconds)[
        codes
    ]
