"""The settings in force: the site's file, then the user's, then the environment and flags."""

import os
import pwd
from pathlib import Path
from typing import Annotated, Any

import msgspec
import platformdirs
from msgspec import Meta

from jobtop.config.findings import FindingsConfig
from jobtop.config.gc import GcConfig
from jobtop.config.metadata import MetadataConfig
from jobtop.config.values import Duration, Section, decode
from jobtop.errors import BadInputError
from jobtop.units import MIB, format_size

SITE_FILE = Path("/etc/jobtop/config.toml")
READ_ONLY_VARIABLE = "JOBTOP_READ_ONLY"
MIN_INTERVAL, MAX_INTERVAL = 0.05, 3600
MAX_FILE = MIB


class Settings(Section, frozen=True):
    """The keys that a user's file may set."""

    read_only: Annotated[bool, Meta(description="Refuse every action. Nothing turns it back off.")] = False
    interval: Annotated[Duration, Meta(description="Time between samples.")] = Duration(1)
    pss: Annotated[
        bool, Meta(description="Read PSS, to count shared pages once. Off in either file wins.")
    ] = True
    theme: Annotated[str, Meta(description="The screen's theme; its command palette lists them.")] = "jobtop"
    on_finding: Annotated[
        str, Meta(description="A command that watch, run, record and the screen run for each new finding.")
    ] = ""
    findings: FindingsConfig = FindingsConfig()
    gc: GcConfig = GcConfig()
    metadata: MetadataConfig = MetadataConfig()

    def __post_init__(self) -> None:
        if not MIN_INTERVAL <= self.interval <= MAX_INTERVAL:
            raise BadInputError(
                f"interval must be {MIN_INTERVAL} to {MAX_INTERVAL} seconds, not {self.interval:g}"
            )


class SiteSettings(Settings, frozen=True):
    """The keys that the site's file may set."""

    read_only_except: tuple[str, ...] = ()


class Config(Settings, frozen=True):
    """The settings in force, and what made them read-only."""

    read_only_source: str | None = None


def user_file() -> Path | None:
    try:
        return platformdirs.user_config_path("jobtop") / "config.toml"
    except RuntimeError:  # the user has no home
        return None


def load(*, read_only: bool = False, interval: float | None = None, site_file: Path = SITE_FILE) -> Config:
    """Read and merge the settings. A bad file raises BadInputError, which names the file and the key."""
    own_file = user_file()
    # A home that cannot be entered holds no settings, but a site file that cannot be read may set read_only.
    user = _read(own_file, Settings) if own_file and os.path.exists(own_file) else {}
    site = _read(site_file, SiteSettings)
    exempt = _is_one_of(site.pop("read_only_except", ()))
    read_only_reasons = {
        f"set in {site_file}": site.get("read_only") and not exempt,
        f"set in {own_file}": user.get("read_only"),
        f"{READ_ONLY_VARIABLE} is set": _is_on(os.environ.get(READ_ONLY_VARIABLE, "")),
        "--read-only was given": read_only,
    }
    source = next((reason for reason, applies in read_only_reasons.items() if applies), None)
    settings = _merge(site, user) | {
        "read_only": source is not None,
        "read_only_source": source,
        "pss": site.get("pss", True) and user.get("pss", True),
    }
    if interval is not None:
        settings["interval"] = interval
    try:
        return msgspec.convert(settings, Config, dec_hook=decode)
    except msgspec.ValidationError as error:
        raise BadInputError(_plain_message(error)) from None


def _read(file: Path, kind: type[Settings]) -> dict[str, Any]:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_FILE + 1)
        if len(text) > MAX_FILE:
            raise BadInputError(f"larger than {format_size(MAX_FILE)}")
        settings: dict[str, Any] = msgspec.toml.decode(text)
        if "read_only_except" in settings and kind is not SiteSettings:
            raise BadInputError(f"`read_only_except` belongs in the site's file, {SITE_FILE}")
        msgspec.convert(settings, kind, dec_hook=decode)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise BadInputError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInputError(f"{file}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise BadInputError(f"{file}: nested too deeply") from None
    except (msgspec.DecodeError, ValueError, OverflowError) as error:
        raise BadInputError(f"{file}: {_plain_message(error)}") from None
    return settings


def _plain_message(error: Exception) -> str:
    return str(error).replace("`$.", "`").replace("Object contains unknown field", "unknown key")


def _merge(site: dict[str, Any], user: dict[str, Any]) -> dict[str, Any]:
    """Merge two files: tables merge, lists join with the user's first, and else the user's value wins."""
    merged = site | user
    for key in site.keys() & user.keys():
        if isinstance(user[key], dict):
            merged[key] = _merge(site[key], user[key])
        elif isinstance(user[key], list):
            merged[key] = user[key] + [entry for entry in site[key] if entry not in user[key]]
    return merged


def _is_on(value: str) -> bool:
    return value.strip().lower() not in {"", "0", "false", "no", "off"}


def _is_one_of(users: list[str]) -> bool:
    """Whether the current user is listed. It goes by uid, since anyone can set $USER."""
    try:
        return bool(users) and pwd.getpwuid(os.geteuid()).pw_name in users
    except KeyError:
        return False
