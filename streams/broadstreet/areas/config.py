"""The area layout that the settings select."""

from pathlib import Path

import msgspec

from broadstreet.core.errors import UserError
from broadstreet.settings import Settings
from broadstreet_models.areas.zones import Layout, Squares
lazy from broadstreet_models.areas.polygons import Polygons

MAX_FILE_BYTES = 50_000_000


def load_layout(settings: Settings) -> Layout:
    """Build the layout. Raises `UserError` if the GeoJSON file `settings.areas` is unusable."""
    if settings.areas is None:
        return Squares(settings.area_m)
    try:
        with Path(settings.areas).expanduser().open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES // 10**6} MB; simplify its outlines")
        return Polygons(msgspec.json.decode(text), settings.area_name)
    except OSError as error:
        cause = error.strerror
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        cause = f"it is not GeoJSON ({error})"
    except ValueError as error:
        cause = str(error)
    raise UserError(f"cannot use {settings.areas} as BROADSTREET_AREAS: {cause}")


def compute_fingerprint(settings: Settings, layout: Layout | None = None) -> str:
    """Describe the settings that stored counts depend on. Two fingerprints must not be mixed."""
    layout = layout or load_layout(settings)
    return f"{layout.fingerprint}, days in {settings.timezone}, format 1"
