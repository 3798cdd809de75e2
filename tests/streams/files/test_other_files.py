"""Files of follows, homes, texts, users and points."""

import json

import pytest

from broadstreet.core.errors import UserError
from broadstreet.files import read_cohort
from broadstreet.files.follow_graph import load_follows
from broadstreet.files.ignored_points import read_ignored_points
from broadstreet.files.lookup_tables import read_homes
from broadstreet.files.read_context import ReadContext
from broadstreet.files.text_rows import read_texts
from tests.support.inputs import CASES, build_v2, write_file


def read_follow_pairs(path):
    users, follower, followee = load_follows(path, context := ReadContext())
    assert not context.examples
    return {users[a] + users[b] for a, b in zip(follower, followee, strict=True)}


@pytest.mark.parametrize(
    "content",
    [
        "# Directed graph\n# FromNodeId\tToNodeId\n1\t2\n2\t1\n# more\n3\t4\n4\t3\n",
        "# Undirected graph: friends\n1 2\n3 4\n5 5\n",
        "My friends,,\n\n1,2,\n2,1,\n3,4,\n4,3,\n",
        '{"data": [{"user": 1, "friend": 2}, {"user": 3, "friend": 4}]}',
        "User;Friend\n1;2\n4;3\n2;1\n",
        "user,friend,active\n1,2,no\n1,2,\n3,4,yes\n1,3,1\n3,1,FALSE\n",
        '{"user": 1, "friend": 2}\n{"follower": 3, "followee": 4}\n{"follower": 4, "followee": 3}',
        '[{"user": 1, "friend": 9}, {"user": 1, "friend": 2}, {"user_delete": {"id": 9}},'
        '{"user": 3, "friend": 4}]',
    ],
)
def test_follow_lists(content, tmp_path):
    assert read_follow_pairs(write_file(tmp_path, content)) == {"12", "21", "34", "43"}


@pytest.mark.parametrize("content", ["a,b\n1,2\n3,4\n", "1 2 5\n3 4 6\n"])
def test_follow_columns_are_not_guessed(content, tmp_path):
    with pytest.raises(UserError, match="--column follower="):
        read_follow_pairs(write_file(tmp_path, content))


@pytest.mark.parametrize(
    "content",
    [
        "ann\nuser\n007\n",
        "\ufeff# agreed in May\r\n ann \r\n\r\nuser\r\n007",
        'Study cohort\n""\nUser ID\nann\nuser\n007\n',
        "sep=,\nuser_id,\nann,\nuser,\n007,\n",
        '"","user"\n"1","ann"\n"2","user"\n"3","007"\n',
        "```\nann\nuser\n007\n```\n",
        "ann;\nuser;\n007;\n",
        "Study cohort\njoined,User ID\nMay,ann\nMay,user\nJune,007\n",
        '{"user": "ann"}\n{"user": "user"}\n{"user": "007"}\n',
    ],
)
def test_cohorts(content, tmp_path):
    assert read_cohort(write_file(tmp_path, content)) == {"ann", "user", "007"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("user\n", "is empty"),
        ("7\n9.06E+17\n", "line 2"),
        ("a,b\n", "no column `user`; name it so in a header row"),
        ("user\n7\n#N/A\n", "line 3"),
    ],
)
def test_a_bad_cohort_is_refused_whole(content, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        read_cohort(write_file(tmp_path, content))


def test_points_to_ignore(tmp_path):
    spellings = "40.73,-73.99\n", "40,73;-73,99\n", "name,Longitude,Latitude\nNYC,-73.99,40.73\n"
    [keys] = {tuple(read_ignored_points(str(write_file(tmp_path, text)))) for text in spellings}
    assert len(keys) == 1
    with pytest.raises(UserError, match="line 2"):
        read_ignored_points(str(write_file(tmp_path, "1,2\n100,2\n")))


@pytest.mark.parametrize(("row", "cause"), [("#N/A,2", "is empty"), ("#REF!,2", "not a number")])
def test_spreadsheet_error_is_not_a_comment(row, cause, tmp_path):
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        read_ignored_points(str(write_file(tmp_path, f"1,2\n{row}\n")))


@pytest.mark.parametrize("header", ["Tweet Text", '"Tweet Text"'])
def test_space_in_the_only_column_name_is_no_separator(header, tmp_path):
    [texts] = read_texts(write_file(tmp_path, f"{header}\nso very ill\n"), ReadContext())
    assert texts.text == ["so very ill"]


def test_homes(tmp_path):
    table = "user,lat,lon\nann,40.7,-74\nbob,0,0\ncy,,\n"
    homes = read_homes(write_file(tmp_path, table), context := ReadContext())
    assert (homes.user, homes.lat.tolist(), context.rejected) == (["ann"], [40.7], {"bad_point": 2})
    assert read_homes(write_file(tmp_path, "user,place\nann,Soho\n"), ReadContext()).place == [
        "Soho"
    ]


def test_texts_have_an_entry_for_every_row(tmp_path):
    table = "text,label,lang\nill,sick,NA\nhola,0,es\nodd,maybe,en\nRT @a: ill,,en\n"
    [texts] = read_texts(write_file(tmp_path, table), ReadContext())
    assert texts.text == ["ill", "hola", "", "RT @a: ill"]
    assert texts.label.tolist() == [1, 0, -1, -1]
    assert texts.english.tolist() == [True, False, True, True]
    assert texts.usable.tolist() == [True, True, False, True]
    assert texts.retweet.tolist() == [False, False, False, True]


def test_texts_of_tweets(tmp_path):
    page = {
        "data": [build_v2(text="a &amp; b"), build_v2(referenced_tweets=[{"type": "retweeted"}])]
    }
    [texts] = read_texts(write_file(tmp_path, json.dumps(page) + "\n"), ReadContext())
    assert (texts.text, texts.retweet.tolist()) == (["a & b", "hi"], [False, True])
    assert sum(batch.retweet.sum() for batch in read_texts(CASES / "twarc.csv", ReadContext())) == 1
