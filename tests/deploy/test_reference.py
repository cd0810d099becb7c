import pytest

from tests.deploy.reference import PAGES, written


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_matches_the_code(page):
    assert page.read_text() == written(page), "run: python -m tests.deploy.reference"
