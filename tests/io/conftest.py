import pytest

from semma import read_table


@pytest.fixture
def write(tmp_path):
    """Write text or bytes, exactly as given, to a file."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    return lambda content, **settings: read_table(write(content), **settings)


@pytest.fixture
def column(read):
    """Read some cells as the column `x` of a file with semicolons. What is missing is None."""

    def column(*cells, **settings):
        x = read("n;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)), **settings)["x"]
        return x.astype(object).where(x.notna(), None).tolist()

    return column
