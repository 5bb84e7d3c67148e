from hypothesis import settings

from circlecheck.conformance.profiles import register_profiles

pytest_plugins = ["circlecheck.pytest_plugin"]

register_profiles()
settings.load_profile("ci")


def pytest_addoption(parser, pluginmanager):
    pluginmanager.import_plugin("circlecheck.pytest_plugin")
    pluginmanager.get_plugin("circlecheck.pytest_plugin").offer_short_option(parser)
