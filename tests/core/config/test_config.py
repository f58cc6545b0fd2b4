import pytest

from jobtop import config
from jobtop.errors import BadInputError


@pytest.fixture
def site(tmp_path):
    def load(text):
        (tmp_path / "site.toml").write_text(text)
        return config.load(site_file=tmp_path / "site.toml")

    return load


def test_the_users_values_win_key_by_key_and_lists_join(site, write_config):
    write_config('interval = 2\n[metadata]\npaths = ["/mine"]')
    loaded = site('interval = 5\n[findings]\noom_horizon = "2h"\n[metadata]\npaths = ["/all"]')
    assert (loaded.interval, loaded.findings.oom_horizon, loaded.metadata.paths) == (
        2,
        7200,
        ("/mine", "/all"),
    )


def test_a_user_cannot_turn_pss_back_on(site, write_config):
    write_config("pss = true")
    assert not site("pss = false").pss


def test_a_file_saved_on_windows_reads_the_same(write_config):
    write_config("").write_bytes(b'\xef\xbb\xbfinterval = 2\r\ntheme = "nord"\r\n')
    assert (config.load().interval, config.load().theme) == (2, "nord")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("intervall = 2", "intervall"),
        ("interval = 0", "interval"),
        ("interval = nan", "interval"),
        ('read_only = "maybe"', "read_only"),
        ('[findings]\noom_horizon = "soon"', "findings.oom_horizon"),
        ('read_only_except = ["me"]', "belongs in the site's file"),
        ("interval = = 2", "line 1"),
        pytest.param("#" * (2 << 20), "larger than", id="huge"),
    ],
)
def test_a_bad_value_is_named_with_its_file(write_config, text, named):
    file = write_config(text)
    with pytest.raises(BadInputError) as error:
        config.load()
    assert str(file) in str(error.value)
    assert named in str(error.value)
