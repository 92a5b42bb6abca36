import pytest

from pipeline.core import registry


@pytest.fixture(scope="session")
def build_lattice():
    """build_lattice(name, L, ...) builds the model from its settings, as a study does."""
    defaults = registry.strip_metadata(registry.get_option("model", "lattice"))

    def build(name, length, **values):
        values = defaults | {"lattice": name, "L": length} | values
        return (
            registry.resolve_target("model", "lattice").model_validate(values).build_model(None, 0)
        )

    return build
