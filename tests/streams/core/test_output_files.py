import os
import stat

import pytest

from broadstreet.core.errors import UserError
from broadstreet.core.output_files import open_output_file


@pytest.mark.parametrize(
    ("private", "before", "after"),
    [(True, None, 0o600), (True, 0o644, 0o600), (False, None, 0o644), (False, 0o640, 0o640)],
)
def test_only_a_private_file_loses_its_default_mode(tmp_path, private, before, after):
    path, umask = tmp_path / ("long" * 60), os.umask(0o022)
    try:
        if before:
            path.touch(before)
        with open_output_file(path, private=private) as file:
            file.write(b"new")
    finally:
        os.umask(umask)
    assert (stat.S_IMODE(path.stat().st_mode), path.read_text()) == (after, "new")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    def write_until_full():
        with open_output_file(path, private=False) as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    (path := tmp_path / "out").write_text("old")
    with pytest.raises(UserError, match=r"cannot write .*out: No space left"):
        write_until_full()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
