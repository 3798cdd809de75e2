import json
from datetime import date

import pytest

from broadstreet.core.errors import UserError
from broadstreet.report.reference_series import read_reference

DAILY = [(date(2010, 5, 12), 1, 12.5), (date(2010, 5, 13), 1, 7), (date(2010, 5, 15), 1, 0.25)]
WEEKLY = [(date(2010, 5, 16), 7, 3), (date(2010, 5, 23), 7, 4)]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "series").write_text(text, "utf-8")
        return read_reference(tmp_path / "series").periods

    return read


@pytest.mark.parametrize(
    "text",
    [
        "date,visits\n2010-05-12,12.5\n2010-05-13,7\n2010-05-15,0.25\n",
        "\ufeffDATE;Visits\r\n15.05.2010;0,25\r\n;\r\n13.05.2010;7\r\n12.05.2010;12,5\r\n",
        "Visits by day,,\n\nDay,Cases,Clinic\n5/12/10,12.5,a\n5/13/10,7,a\n5/15/10,.25,a\n",
        "ili\tdate\n12.5\t12 May 2010\n7\tMay 13, 2010\nNA\t2010-05-14\n0.25\t2010/5/15",
        "year,month,day,n\n2010,5,12,12.5%\n2010,5,13,7%\n2010,5,15,0.25%",
        "date,n\n2010-05-12,12.5\n2010-05-13,7\n2010-05-13,7\n2010-05-15,2.5e-1\nTotal,19.75",
        "\n".join(f'{{"date": "{day}", "value": {value}}}' for day, _, value in DAILY),
    ],
)
def test_a_daily_series_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == DAILY


def test_sundays_start_a_week_and_saturdays_end_one(read):
    assert read("week,ili\n2010-05-16,3\n2010-05-23,4") == WEEKLY
    assert read("week,ili\n2010-05-22,3\n2010-05-29,4") == WEEKLY


def test_a_heading_overrules_the_weekday(read):
    assert read("week_start,n\n2010-05-22,1\n2010-05-29,2")[0] == (date(2010, 5, 22), 7, 1)
    ending = read("Week ending,n\n2010-05-23,1\n2010-05-30,2")
    assert ending[0] == (date(2010, 5, 17), 7, 1)


def test_firsts_of_the_month_stand_for_their_months(read):
    assert [days for _, days, _ in read("date,n\n2010-02-01,1\n2010-03-01,2")] == [28, 31]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row was usable"),
        ("month,visits\n", "no row was usable"),
        ("2010-05-12,1\n2010-05-13,2", "no column `date`"),
        ("date,n\n01/05/2010,1\n02/05/2010,2", "day first or month first"),
        ("week,n\n20,1\n21,2", "not like 2010-05-18"),
        ("date,a,b\n2010-05-12,1,2", "--column value=NAME"),
        ("date,n\n2010-05-12,1\n2010-05-12,2", "two values for 2010-05-12"),
        ("week,n\n2010-05-12,1\n2010-05-19,2", "may start or end"),
    ],
)
def test_a_file_with_no_one_reading_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


def test_a_number_with_an_ambiguous_comma_is_left_out(read):
    table = "Week ending;Cases\n13/06/2021;1 204\n20/06/2021;1,204\n04/07/2021;1,5\n"
    assert [value for _, _, value in read(table)] == [1204, 1.5]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,204", "12.5"], [1204, 12.5]),
        (["1,204", "1,204,000"], [1204, 1204000]),
        (["5,125", "5,4", "4,3"], [5.125, 5.4, 4.3]),
        (["5.125", "5.4", "100"], [5.125, 5.4, 100]),
        (["1.204", "987"], [987]),
        (["1.204", "12,5"], [12.5]),
    ],
)
def test_other_cells_decide_what_a_comma_or_point_marks(read, cells, expected):
    table = "date;n\n" + "".join(f"2021-06-1{day};{cell}\n" for day, cell in enumerate(cells))
    assert [value for _, _, value in read(table)] == expected


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv"):
        read_reference(tmp_path / "absent.csv")


EPIWEEKS = {201452: 5.1, 201453: 5.4, 201501: 4.3}
ILINET = """PERCENTAGE OF VISITS FOR INFLUENZA-LIKE-ILLNESS REPORTED BY SENTINEL PROVIDERS
REGION TYPE,REGION,YEAR,WEEK,% WEIGHTED ILI,%UNWEIGHTED ILI,ILITOTAL
National,X,2014,52,{},{},900
National,X,2014,53,{},{},950
National,X,2015,1,{},{},800
"""


@pytest.mark.parametrize(
    "text",
    [
        ILINET.format(5.1, 9, 5.4, 9, 4.3, 9),
        ILINET.format("X", 5.1, "X", 5.4, "X", 4.3),  # as for a single state
        "MMWR Year;MMWR Week;ili\n2014;52;5,1\n2014;53;5,4\n2015;01;4,3",
        json.dumps({"epidata": [{"epiweek": w, "wili": v} for w, v in EPIWEEKS.items()]}),
        "epiweek,wili,num\n201452,5.1,1\n201453,5.4,2\n201501,4.3,3",
    ],
)
def test_mmwr_weeks_start_on_sundays(read, text):
    starts = date(2014, 12, 21), date(2014, 12, 28), date(2015, 1, 4)
    assert read(text) == list(zip(starts, [7] * 3, [5.1, 5.4, 4.3], strict=True))


def test_iso_weeks_start_on_mondays_and_unnamed_calendars_are_refused(read):
    assert read("iso_week,n\n2015-W01,2") == [(date(2014, 12, 29), 7, 2)]
    assert read("year_week,n\n2015-W01,2") == [(date(2014, 12, 29), 7, 2)]
    assert read("mmwr_year,iso_year,iso_week,n\n2014,2015,1,2") == [(date(2014, 12, 29), 7, 2)]
    with pytest.raises(UserError, match="mmwr_week or iso_week"):
        read("year,week,n\n2015,1,2")


@pytest.mark.parametrize(
    "text",
    [
        "Category: All categories\n\nMonth,flu: (United States)\n2012-10,21\n2012-11,25",
        "year,month,visits\n2012,10,21\n2012,11,25",
        "year,month,visits\n2012,October,21\n2012,Nov,25",
        "Month,visits\nOct-12,21\nNov-12,25",
        "date,visits\nOctober 2012,21\n11/2012,25",
        "date,visits\n2012-10-31,21\n2012-11-30,25",
    ],
)
def test_months_are_read_by_year_and_number(read, text):
    assert read(text) == [(date(2012, 10, 1), 31, 21), (date(2012, 11, 1), 30, 25)]
