import pathlib

import pytest
from notes import create_app


@pytest.fixture
def client():
    return create_app().test_client()


@pytest.fixture
def real_data():
    pathlib.Path("real.db").write_text("")
