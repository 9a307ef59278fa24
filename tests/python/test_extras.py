import pytest

from lisse._extras import require


def test_a_missing_extra_gives_the_command():
    with pytest.raises(ModuleNotFoundError, match=r"no_such_package.*pip install 'lisse\[text\]'"):
        require("no_such_package.part", "text")


def test_a_present_one_is_returned():
    assert require("math", "text").floor(2.5) == 2
