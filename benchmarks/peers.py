"""Static networks in other spiking libraries: no delays and no plasticity, so they do far less than PAULA."""

import importlib.util

import snntorch
import torch


def _snntorch(decay):
    neuron = snntorch.Leaky(decay, reset_mechanism="zero", surrogate_disable=True)
    return lambda current, state: neuron(current, torch.zeros_like(current) if state is None else state)


def _norse(decay):
    torch.jit.script = lambda function: function  # Norse 1.1 asks for it on import, and torch no longer has it
    from norse.torch.functional.lif_box import LIFBoxFeedForwardState, LIFBoxParameters, lif_box_feed_forward_step

    parameters = LIFBoxParameters(tau_mem_inv=torch.tensor(1000 * (1 - decay)))
    return lambda current, state: lif_box_feed_forward_step(
        current, state or LIFBoxFeedForwardState(torch.zeros_like(current)), parameters
    )


def _spikingjelly(decay):
    from spikingjelly.activation_based.neuron import LIFNode

    neuron = LIFNode(1 / (1 - decay)).eval()

    def step(current, state):
        if state is None:
            neuron.reset()
        return neuron(current), True

    return step


def neurons():
    """For each library that is installed, a maker of step functions from (current, state) to (spikes, state)."""
    libraries = {"snntorch": _snntorch, "norse": _norse, "spikingjelly": _spikingjelly}
    for name in [name for name in libraries if not importlib.util.find_spec(name)]:
        print(f"  {name} is not installed: it is in the bench extra")
        del libraries[name]
    return libraries


def dense(make, compiled, device="cpu"):
    """784 inputs, 100 and 44 neurons, 50 ticks. The first layer's current is computed once."""
    first, second = make(0.95), make(0.95)
    weights = torch.rand(784, 100, device=device) / 50, torch.rand(100, 44, device=device)

    def tick(current, lower, upper, counts):
        below, lower = first(current, lower)
        above, upper = second(below @ weights[1], upper)
        return lower, upper, (counts[0] + below, counts[1] + above)

    later = torch.compile(tick, dynamic=False) if compiled else tick

    @torch.no_grad()
    def forward(images):
        current = images.flatten(1) @ weights[0]
        state = tick(current, None, None, (0, 0))
        for _ in range(49):
            state = later(current, *state)
        return state[2]

    return forward
