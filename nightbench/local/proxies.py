"""A company's HTTP proxy: loopback goes direct, and whatever else follows http_proxy and no_proxy."""

import os
from urllib.parse import unquote, urlsplit

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def exempt_loopback() -> None:
    """Add it to no_proxy, which Prefect, Apprise, git and our child processes all read."""
    listed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if listed != "*" and any(name.lower().endswith("_proxy") for name in os.environ):
        hosts = dict.fromkeys(filter(None, (*listed.split(","), *_LOOPBACK)))
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(hosts)


def proxy_for(address: str) -> dict[str, object] | None:
    """The proxy for a URL or an HTTPS host, as Arrow takes it. Arrow does not read the variables itself."""
    from requests import utils  # Unlike urllib, it reads address ranges in no_proxy.

    url = address if "://" in address else f"https://{address}"
    found = utils.select_proxy(url, utils.get_environ_proxies(url))
    if not found or urlsplit(url).hostname in _LOOPBACK:
        return None
    proxy = urlsplit(found if "://" in found else f"http://{found}")
    return {
        "scheme": proxy.scheme,
        "host": proxy.hostname,
        "port": proxy.port or (443 if proxy.scheme == "https" else 80),
        "username": unquote(proxy.username or ""),
        "password": unquote(proxy.password or ""),
    }
