import multiprocessing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nlpca import InputError, open_field
from tests.made import assert_same


class Files(BaseHTTPRequestHandler):
    """A folder's files, whole or by ranges of bytes."""

    def do_GET(self):
        if not (file := self.server.folder / self.path[1:]).is_file():
            return self.send_error(404)
        content = file.read_bytes()
        if wanted := self.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            content = content[first : last + 1]
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Accept-Ranges", "bytes")
        self.end_headers()
        return self.command == "GET" and self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.folder = tmp_path
        # netCDF4 holds the interpreter's lock while it waits, so a thread could never answer.
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        yield f"http://127.0.0.1:{server.server_port}"
        process.kill()
        process.join()


def test_a_netcdf_file_on_a_server(field, saved, url, capfd):
    saved(field, "sst.nc")
    assert_same(open_field(f"{url}/sst.nc", lat=(0, 20)), field[:, 2:])
    assert not capfd.readouterr().err


@pytest.mark.filterwarnings("ignore:.*onsolidated metadata")
def test_a_zarr_store_on_a_server(field, tmp_path, url):
    field.to_zarr(tmp_path / "sst.zarr")
    assert_same(open_field(f"{url}/sst.zarr"), field)


def test_addresses_that_cannot_be_used(url):
    with pytest.raises(InputError, match=r"none\.nc cannot be opened.*Check the address"):
        open_field(f"{url}/none.nc")
    with pytest.raises(InputError, match="holds a password") as refusal:
        open_field(url.replace("//", "//me:secret@"))
    assert "secret" not in str(refusal.value)
