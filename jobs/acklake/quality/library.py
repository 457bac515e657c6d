"""Great Expectations, with its usage statistics off. It takes seconds to import, so import this module late."""

import gc
import logging
import os

os.environ["GX_ANALYTICS_ENABLED"] = "false"
logging.getLogger("great_expectations").setLevel(logging.CRITICAL)  # what it logs is also in its results

# The import makes a million objects that live for good. Searching them for garbage takes a fifth of its time.
gc.disable()
try:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
finally:
    gc.freeze()
    gc.enable()

__all__ = ["ExpectationConfiguration", "ProgressBarsConfig", "gx"]
