from hypothesis import settings

from circlecheck.conformance.profiles import register_profiles

pytest_plugins = ["circlecheck.pytest_plugin"]

register_profiles()
settings.load_profile("ci")
