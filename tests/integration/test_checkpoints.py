"""Every study keeps the contract of `Experiment`: interruptions do not change the final record."""

import pickle

import numpy as np
from integration.support import parametrize_cases

from pipeline.api.running import plan_run
from pipeline.core.records import Record
from pipeline.storage.batch import Batch, BatchEntry, StoredArrays, pack_batch

RANDOM = np.random.default_rng(0)
UPPER = np.triu(RANDOM.normal(size=(24, 24)), 1)
IMAGE = np.kron(RANDOM.integers(2, size=(4, 6)), np.ones((6, 6))) * 200.0 + RANDOM.normal(
    25, 8, (24, 36)
)
POINT = {"grid.L": 8, "grid.field": 0, "grid.temperature": 2.3}
LOW_TEMPERATURE_POINT = POINT | {"grid.temperature": 0.2}
CASES = {
    "metropolis": ("phase_diagram", POINT, None),
    "target_error": ("phase_diagram", POINT | {"target_error": {"energy": 3e-4}}, None),
    "cluster_fallback": ("phase_diagram", LOW_TEMPERATURE_POINT | {"model.coupling_y": 0.01}, None),
    "ladder_fallback": ("graph", {"grid.temperature": 0.1, "burn_in": 50}, UPPER + UPPER.T),
    "potts_clusters": ("potts", {"grid.L": 8, "sweeps": 300, "sampler": "swendsen_wang"}, None),
    "heat_bath": ("phase_diagram", POINT | {"sampler": "heat_bath", "sweeps": 300}, None),
    "wolff": ("phase_diagram", POINT | {"sampler": "wolff", "sweeps": 300}, None),
    "swendsen_wang": ("phase_diagram", POINT | {"sampler": "swendsen_wang", "sweeps": 300}, None),
    "tallies": ("critical_2d", {"grid.L": 8, "sweeps": 3000}, None),
    "counts": ("exact_check", {"grid.L": 3, "sweeps": 3000}, None),
    "potts": ("potts", {"grid.L": 8, "sweeps": 500}, None),
    "spin_glass": ("spin_glass", {"grid.L": 4, "grid.realization": 0, "sweeps": 500}, None),
    "hysteresis": ("hysteresis", {"grid.L": 8}, None),
    "graph": ("graph", {"sweeps": 500}, UPPER + UPPER.T),
    "anneal": ("anneal", {}, UPPER + UPPER.T),
    "markov_chain": ("markov_chain", {}, RANDOM.dirichlet(np.ones(5), 5)),
    "denoise": ("denoise", {}, IMAGE.astype(np.uint8)),
    "hopfield_capacity": ("hopfield_capacity", {"grid.neurons": 100}, None),
    "boltzmann_encoder": ("boltzmann_encoder", {"grid.inputs": 4, "grid.repeat": 0}, None),
}


@parametrize_cases(CASES)
def test_resuming_from_every_checkpoint_gives_the_uninterrupted_record(name, tmp_path):
    workflow, settings, input_data = CASES[name]
    planned = plan_run(workflow, settings, tmp_path, input_data, None)
    point, group_id, *_ = planned.items[0]
    grid = pickle.loads(pickle.dumps(planned.samples.grid))  # as a remote worker receives it
    experiment = grid.build_experiment(point)

    def run_and_store(saved, is_interrupted):
        progress, arrays = experiment.run(group_id.seed, saved, lambda: is_interrupted)
        batch = Batch(pack_batch([BatchEntry(group_id, point, 0, progress)], [arrays]))
        return Record(batch.entries[0].progress, dict(StoredArrays(batch, 0)))

    def to_bytes(record):
        return record.progress, {key: array.tobytes() for key, array in record.arrays.items()}

    record, run_count = None, 0
    while experiment.estimate_remaining_seconds(record and record.progress):
        record = run_and_store(record, is_interrupted=run_count < 30)
        run_count += 1
    assert run_count > 1
    assert to_bytes(record) == to_bytes(run_and_store(None, is_interrupted=False))
