"""Downloading a model's files from the Hugging Face hub, without any telemetry."""

import logging
import threading
from http import HTTPStatus
from pathlib import Path

_NEEDS_LOGIN = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_download_lock = threading.Lock()

log = logging.getLogger(__name__)


def fetch_file(model: str, name: str, revision: str | None = None) -> Path:
    """Return the path of a model's file in the hub's cache, and download it if it is not there.

    A cached file causes no request. A download is announced as a warning, which is the level that
    Python shows where logging is not configured. Raises whatever the hub's client raises.

    model : its name on the hub, such as "facebook/dinov2-small"
    name : the file's name in that model's repository
    revision : a commit, or None for the main branch
    """
    from huggingface_hub import constants, try_to_load_from_cache

    with _download_lock:
        if isinstance(cached := try_to_load_from_cache(model, name, revision=revision), str):
            return Path(cached)
        log.warning("Fetching %s of %s from %s", name, model, constants.ENDPOINT)
        # Switch off the client's telemetry, and its Xet transport, which keeps sessions and logs.
        # The environment cannot do that where the user's program has already imported the client.
        before = constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_DISABLE_XET
        constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_XET = True
        try:
            return Path(_download(model, name, revision))
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_DISABLE_XET = before


def _download(model: str, name: str, revision: str | None) -> str:
    """Download anonymously. The user's token is sent only after the hub has asked for a login."""
    from huggingface_hub import get_token, hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError

    try:
        return hf_hub_download(model, name, revision=revision, token=False)
    except HfHubHTTPError as error:
        if error.response.status_code not in _NEEDS_LOGIN or not get_token():
            raise
    log.warning("%s is not public: asking again with your Hugging Face token", model)
    return hf_hub_download(model, name, revision=revision)
