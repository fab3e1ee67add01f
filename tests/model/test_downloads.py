"""A small file stands in for the encoder, on a hub on loopback."""

import hashlib
import os
from dataclasses import replace

import numpy as np
import pytest

import commands
import rooftrace
from hub_server import serving
from rooftrace.model.downloads import fetch, path_of, pretrained_weights
from rooftrace.model.records import Pretrained
from rooftrace.options import no_progress

CONTENT = np.random.default_rng(0).bytes(3_000_000)
SMALL = Pretrained("some/where", "abc123", "model.safetensors", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT), "")
pytestmark = pytest.mark.usefixtures("own_home")


@pytest.fixture
def small_hub(tmp_path, monkeypatch):
    (tmp_path / "hub.safetensors").write_bytes(CONTENT)
    with serving(tmp_path / "hub.safetensors") as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.address + "/")
        yield hub


def test_the_pinned_revision_is_fetched_once_with_progress_and_nothing_is_told(small_hub):
    seen = []
    assert fetch(SMALL, lambda *progress: seen.append(progress)).read_bytes() == CONTENT
    assert len(seen) > 1
    assert seen[-1] == (len(CONTENT), len(CONTENT))
    fetch(SMALL, no_progress)
    [(path, headers)] = small_hub.requests
    assert path == "/some/where/resolve/abc123/model.safetensors"
    assert headers.keys() == {"Accept-Encoding", "Connection", "Host", "Range", "User-Agent"}
    assert headers["User-Agent"] == "rooftrace"


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_goes_on(small_hub, ranges):
    small_hub.stop_at = 2_000_000
    with pytest.raises(rooftrace.RooftraceError, match="goes on where it stopped"):
        fetch(SMALL, no_progress)
    assert not path_of(SMALL).exists()
    small_hub.stop_at, small_hub.ranges = None, ranges
    assert fetch(SMALL, no_progress).read_bytes() == CONTENT
    assert small_hub.requests[1][1]["Range"] == "bytes=2000000-"


def test_the_users_proxy_is_used_and_its_password_is_not_shown(small_hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "http://mirror.invalid")
    monkeypatch.setenv("http_proxy", small_hub.address.replace("//", "//me:SECRET@"))
    small_hub.stop_at = 5
    with pytest.raises(rooftrace.RooftraceError) as caught:
        fetch(SMALL, no_progress)
    assert small_hub.requests[0][0].startswith("http://mirror.invalid/some/where")
    assert "SECRET" not in str(caught.value)


def test_a_file_with_another_checksum_is_thrown_away(small_hub, own_home):
    with pytest.raises(rooftrace.RooftraceError, match="wrong checksum"):
        fetch(replace(SMALL, sha256="00" * 32), no_progress)
    assert [name for name in os.listdir(own_home / "downloads") if not name.endswith(".lock")] == []


def test_a_damaged_download_is_noticed_and_fetched_again(small_hub):
    fetch(SMALL, no_progress).write_bytes(CONTENT[::-1])
    with pytest.raises(rooftrace.RooftraceError, match=r"checksum.*rooftrace\.download"):
        pretrained_weights(SMALL)
    assert fetch(SMALL, no_progress).read_bytes() == CONTENT


def test_best_says_how_to_get_its_encoder_and_takes_it_from_a_folder(village, tmp_path, large_encoder, small_hub):
    detect = "detect", village / "village.tif", "-o", tmp_path / "a.gpkg", "--quality", "best"
    assert "346 MB. Get it once with `rooftrace download best`" in commands.refusal(*detect)
    assert "holds no .safetensors file of 346,344,168 bytes" in commands.refusal("download", "best", "--from", tmp_path)
    commands.rooftrace("download", "best", "--from", large_encoder.parent)
    commands.rooftrace(*detect)
    assert rooftrace.evaluate(tmp_path / "a.gpkg", village / "truth.gpkg")["f1"] > 0.9
    assert small_hub.requests == []
