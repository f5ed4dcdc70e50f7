import pytest
from browser import SCREENS, open_page


@pytest.fixture
def page():
    with open_page() as page:
        yield page


@pytest.fixture(params=SCREENS)
def any_page(request):
    """A page on a desktop, and then on a tablet."""
    with open_page(SCREENS[request.param]) as page:
        yield page
