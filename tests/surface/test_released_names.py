"""Every name in `released.txt` still exists. New names may be added freely."""

from pathlib import Path

from tests.surface import collection

RELEASED_NAMES = Path(__file__).with_name("released.txt").read_text("utf-8").splitlines()


def test_no_released_name_is_missing(settings, tmp_path):
    names = collection.collect_command_names()
    names |= collection.collect_offline_names(tmp_path)
    names |= collection.collect_deployment_names(settings, tmp_path)
    assert [name for name in RELEASED_NAMES if name not in names] == []
