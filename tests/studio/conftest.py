import pytest

from tests.studio.browsing import browser_page


@pytest.fixture
def page():
    """No script may fail, and nothing may be asked of another server."""
    faults, ours = [], ("http://127.0.0.", "data:", "blob:")
    with browser_page() as page:
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
        yield page
        page.goto("about:blank")
    assert faults == []
