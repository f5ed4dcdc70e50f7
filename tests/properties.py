"""The settings that keep property tests seeded and quick."""

import os

from hypothesis import HealthCheck, settings

seeded = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 60)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
