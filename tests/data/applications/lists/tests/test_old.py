import pytest
from fastapi.testclient import TestClient
from lists import app, store


@pytest.fixture(name="client")
def client_with_an_empty_store():
    items = {}
    app.dependency_overrides[store] = lambda: items
    yield TestClient(app)
    app.dependency_overrides.clear()


def test_login(client):
    assert client.post("/login").status_code == 200
