from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from plasticnets import PAULA, SAPIN
from plasticnets.sapin.grid.cells import board_of

GOLDEN = Path(__file__).parent / "golden"


def traces(model):
    return pytest.mark.parametrize("path", sorted((GOLDEN / model).glob("*.npz")), ids=lambda path: path.stem)


@traces("sapin")
def test_sapin_golden(path):
    golden = np.load(path)
    positions = np.concatenate([golden[f"{kind}_positions"] for kind in ("input", "cell", "output")])
    inputs = len(golden["input_positions"])
    agent = SAPIN(
        observation_space=spaces.Box(-1, 1, (inputs,)),
        action_space=spaces.Discrete(len(golden["output_positions"])),
        preset="paper",
        grid_size=positions.max(axis=0) + 2,
        cells=len(golden["cell_positions"]),
        observation_scale=[1] * inputs,
        **{name: golden[name] for name in ("input_positions", "output_positions", "wave", "learning_rate")},
    )
    grid, wave, cells = agent.grid, agent._learner.wave, agent.grid.processing
    grid.positions[:], grid.board[:] = positions, board_of(positions, grid.size)
    grid.strengths[cells], grid.expectations[cells] = golden["strengths"], golden["expectations"]
    for step, observation in enumerate(golden["observations"]):
        assert agent.act(observation) == golden["expected_action"][step]
        agent.observe(observation, 0.0, False, False)
        np.testing.assert_allclose(wave.activation[inputs:], golden["expected_activation"][step], 0, 1e-9)
        np.testing.assert_allclose(wave.influx[cells], golden["expected_influx"][step], 0, 1e-9)
    np.testing.assert_allclose(grid.strengths[cells], golden["expected_strengths"], 0, 1e-9)
    np.testing.assert_allclose(grid.expectations[cells], golden["expected_expectations"], 0, 1e-9)


@traces("paula")
@pytest.mark.parametrize(
    ("driver", "device"),
    [
        ("auto", "cpu"),
        ("torch", "cpu"),
        pytest.param("auto", "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")),
    ],
    ids=["fused", "torch", "cuda"],
)
def test_paula_golden(path, driver, device):
    golden = dict(np.load(path))
    inputs, modulators = (torch.tensor(golden.pop(name), device=device)[None] for name in ("inputs", "modulators"))
    expected = {name.removeprefix("expected_"): golden.pop(name) for name in list(golden) if "expected" in name}
    network = PAULA.from_graph(inputs.shape[2:], driver=driver, **golden).to(device)
    trace = network.run(inputs, modulators=modulators, record=("spikes", "potential", "window", "rate", "r", "b"))
    terminals = trace.state.terminals
    found = trace._asdict() | {
        "weight": trace.state.weights,
        "terminal_strength": terminals[:, 0],
        "terminal_modulators": terminals[:, 1:].mT,
    }
    np.testing.assert_array_equal(trace.spikes[0].cpu(), expected["spikes"])
    for name, values in expected.items():
        np.testing.assert_allclose(found[name][0].cpu(), values, 1e-4, 1e-4, err_msg=name)
