from hypothesis import settings

from circlecheck.conformance.profiles import register_profiles

pytest_plugins = ["circlecheck.pytest_plugin"]

register_profiles()
settings.load_profile("ci")


def pytest_addoption(parser):
    from circlecheck.pytest_plugin import offer_short_option

    offer_short_option(parser)
