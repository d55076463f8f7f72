import os
from pathlib import Path

import pytest

import widerow

DATA = Path(__file__).parents[3] / "shared" / "data"


@pytest.fixture
def db(tmp_path):
    with widerow.open(tmp_path / "db") as db:
        yield db


@pytest.fixture
def weather_csv():
    path = DATA / "nyc_weather_hourly.csv"
    if not path.exists() and "CI" not in os.environ:
        pytest.skip(f"{path} is missing")
    return path
