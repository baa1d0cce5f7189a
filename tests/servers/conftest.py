import os

import pytest
from servers.programs import S3


@pytest.fixture(scope="class", autouse=True)
def no_outside_services():
    """Whoever runs the tests may have a real bucket, a real server or a proxy in their environment."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "PREFECT_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="class")
def s3(tmp_path_factory):
    """A server for a class of tests, or for one test outside a class."""
    server = S3(tmp_path_factory.mktemp("s3"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.env.items():
            patch.setenv(name, value)
        server.start()
        yield server
        server.stop()
