import logging
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import xarray as xr

from nlpca.datasets.download import fetch
from nlpca.datasets.simulated import simulated_pacific
from nlpca.errors import InputError

INDEX = b" SEAS  YR   TOTAL   ANOM\n" + b"".join(
    b"  DJF %d  26.00  -0.25\n" % year for year in range(2000, 2010)
)
PAGE = b"<!DOCTYPE html>\n<html><body>Down for maintenance</body></html>\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(
            503 if self.server.requests <= self.server.failures else self.server.status
        )
        if self.server.length:
            self.send_header("Content-Length", str(self.server.length))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NLPCA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    return tmp_path / "cache"


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body, server.length = 0, 200, INDEX, None
        server.failures = 0
        server.url = f"http://127.0.0.1:{server.server_port}/file"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(params=["NETCDF4", "NETCDF3_CLASSIC"])
def netcdf(request, tmp_path):
    simulated_pacific(years=1).to_netcdf(tmp_path / "served.nc", format=request.param)
    return (tmp_path / "served.nc").read_bytes()


def kept(cache):
    return [file for file in cache.iterdir() if file.suffix != ".lock"]


def test_a_field_is_downloaded_once(server, netcdf, cache):
    server.body = netcdf
    path = fetch("ersstv5", url=server.url)
    assert fetch("ersstv5", url=server.url) == path
    assert (server.requests, kept(cache)) == (1, [path])
    xr.testing.assert_equal(xr.load_dataarray(path), simulated_pacific(years=1))


@pytest.mark.parametrize("length_is_sent", [True, False])
def test_an_interrupted_field_is_not_kept(server, netcdf, cache, length_is_sent):
    server.body, server.length = netcdf[:-8], length_is_sent * len(netcdf)
    with pytest.raises(InputError, match=r"data\.path"):
        fetch("ersstv5", url=server.url)
    assert not kept(cache)


@pytest.mark.parametrize("name", ["ersstv5", "oni"])
@pytest.mark.parametrize(
    ("status", "body"), [(200, PAGE), (200, b""), (200, INDEX[:-3]), (404, INDEX)]
)
def test_an_error_page_or_a_part_is_not_kept(server, cache, name, status, body):
    server.status, server.body = status, body
    with pytest.raises(InputError, match=server.url):
        fetch(name, url=server.url)
    assert not kept(cache)


@pytest.mark.parametrize("file", ["oni.ascii.txt", "soi.cpc.txt"])
def test_published_indices_pass_the_check(server, data_dir, file):
    server.body = (data_dir / "indices" / file).read_bytes()
    assert fetch("oni", url=server.url).read_bytes() == server.body


def test_a_refresh_replaces_the_copy_only_if_it_succeeds(server):
    path = fetch("oni", url=server.url)
    server.body = PAGE
    with pytest.raises(InputError):
        fetch("oni", url=server.url, refresh=True)
    assert path.read_bytes() == INDEX
    server.body = INDEX + b"  DJF 2010  26.00  -0.25\n"
    assert fetch("oni", url=server.url, refresh=True).read_bytes() == server.body


def test_parallel_jobs_share_one_download(server):
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: fetch("oni", url=server.url), range(4)))
    assert (len(paths), server.requests) == (1, 1)


def test_a_cached_file_needs_no_write(server, cache):
    path = fetch("oni", url=server.url)
    path.with_suffix(".lock").unlink(missing_ok=True)
    before = cache.stat().st_mtime_ns
    assert fetch("oni", url=server.url) == path
    assert cache.stat().st_mtime_ns == before


def test_an_unwritable_cache_names_the_cure(server, cache):
    cache.touch()
    with pytest.raises(InputError, match="NLPCA_CACHE_DIR"):
        fetch("oni", url=server.url)


def test_without_a_connection_the_message_gives_the_address():
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{never_listening.getsockname()[1]}/sst.nc"
        with pytest.raises(InputError, match=rf"{url}.*data\.path"):
            fetch("ersstv5", url=url)


def test_an_unknown_name_lists_the_choices(server):
    with pytest.raises(InputError, match="ersstv5, ersstv6"):
        fetch("ersst", url=server.url)


def test_a_failed_download_is_tried_twice_more(server, cache):
    server.failures = 3
    with pytest.raises(InputError, match="503"):
        fetch("oni", url=server.url)
    assert (server.requests, kept(cache)) == (3, [])
    server.requests, server.failures = 0, 2
    assert fetch("oni", url=server.url).read_bytes() == INDEX


def test_a_cached_copy_gives_its_date(server, caplog):
    noon = 1_592_222_400  # 15 June 2020
    os.utime(fetch("oni", url=server.url), (noon, noon))
    with caplog.at_level(logging.INFO, "nlpca"):
        fetch("oni", url=server.url)
    assert "2020-06-1" in caplog.text


def test_what_a_killed_download_left_is_cleared(server, cache):
    path = fetch("oni", url=server.url)
    (staging := path.with_name(f".{path.name}.partial")).mkdir()
    (staging / path.name).write_bytes(INDEX[:40])
    assert fetch("oni", url=server.url, refresh=True).read_bytes() == INDEX
    assert kept(cache) == [path]
