import sys

import pytest

from meshnode.session.keyfile import LABEL, create_key, load_key


def test_a_key_comes_back_and_only_its_owner_can_read_it(tmp_path):
    made = create_key(tmp_path / "me.key")
    assert load_key(tmp_path / "me.key").public == made.public
    assert sys.platform == "win32" or (tmp_path / "me.key").stat().st_mode & 0o777 == 0o600


def test_a_key_is_never_written_over_a_file(tmp_path):
    (tmp_path / "me.key").write_text("precious")
    with pytest.raises(ValueError, match="already exists"):
        create_key(tmp_path / "me.key")
    assert (tmp_path / "me.key").read_text() == "precious"


@pytest.mark.parametrize("form", ["{} {}\n", "\ufeff{} {}\r\n", "\n  {}\t{}  \n\n"])
def test_version_1_opens_however_it_was_saved(tmp_path, form):
    (tmp_path / "me.key").write_bytes(form.format("meshnode-secret-key-1", "0A" * 32).encode())
    assert load_key(tmp_path / "me.key").secret == b"\x0a" * 32


@pytest.mark.parametrize("text", ["", "02" + "ab" * 32, f"{LABEL} {'ab' * 31}", f"{LABEL} {'ff' * 32}"])
def test_a_bad_file_is_named_and_never_quoted(tmp_path, text):
    (tmp_path / "me.key").write_text(text)
    with pytest.raises(ValueError, match=r"me\.key") as caught:
        load_key(tmp_path / "me.key")
    assert "abab" not in str(caught.value) and "ffff" not in str(caught.value)
