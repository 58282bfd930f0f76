import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text to a file exactly as given, and returns its path."""

    def write(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write
