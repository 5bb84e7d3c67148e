import pytest

from suites.passes.support import start


@pytest.fixture(scope="module", params=["onnxruntime", "litert"])
def default_backend(request):
    with start(request.param) as worker:
        yield worker
