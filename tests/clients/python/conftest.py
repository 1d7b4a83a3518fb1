import pytest

# So that failed asserts outside the test files show their values too.
pytest.register_assert_rewrite("gateway", "scenario")
