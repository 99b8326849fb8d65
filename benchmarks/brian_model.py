"""The published tick in Brian2, one copy of the network for each image, with constant input and no external modulators.

It writes its spikes and prints its build time. Then, for each line that it reads, it prints the seconds of one run:
the simulation loop alone, without start-up and file output.
"""

import json
import sys
import time
from pathlib import Path

import brian2 as b2
import numpy as np

TICKS = 50
folder = Path(sys.argv[1])
given = dict(np.load(folder / "network.npz"))
k = {name: float(value) for name, value in given.items() if value.ndim == 0}
images = given["images"]
copies, neurons, terminals = len(images), len(given["r_base"]), len(given["terminal_neuron"])
b2.set_device("cpp_standalone", build_on_run=False)
b2.prefs.core.default_float_dtype = np.float32
b2.BrianLogger.log_level_error()
b2.defaultclock.dt = b2.ms

ADAPT = """
sign = 2 * int(since_post <= window_post) - 1
error = x - w
change = eta * sign * sqrt(error * error + w0 * w0 + {m_squared}) * w
change = change * (int(change <= 0) + int(change > 0) * clip(1 - w / 10, 0, inf))
w = clip(w + {active} * (change - 0.02 * eta * w), -100, 100)
"""
SLOTS = int(given["synapse_delay"].max()) + 1  # the delay line, as variables of each neuron


def tiled(name, chosen=slice(None)):
    return np.tile(given[name][chosen], copies)


def spread(indices, size):
    """Indices into one copy, as indices into all."""
    return (indices + size * np.arange(copies)[:, None]).ravel()


variables = ["S", "F", "M0", "M1", "bound0", "bound1", "since", "window", "needed", "r_base", "b_base", "low", "high"]
cells = b2.NeuronGroup(
    copies * neurons,
    "\n".join(f"{name} : 1" for name in [*variables, *[f"line{slot}" for slot in range(SLOTS)]]),
    threshold="since == 0",
)
cells.since, cells.r_base, cells.b_base = 1e9, tiled("r_base"), tiled("b_base")
cells.low, cells.high = tiled("window_min"), tiled("window_max")
shift = "\n".join(f"line{slot} = line{slot + 1}" for slot in range(SLOTS - 1))
cells.run_regularly(
    f"""
M0 = keep_0 * M0 + take_0 * bound0
M1 = keep_1 * M1 + take_1 * bound1
bound0 = 0
bound1 = 0
F = keep_rate * F + take_rate * int(since == 0)
window = clip(high - (high - low) * clip(F * window_rate, 0, 1) + window_0 * M0 + window_1 * M1, low, high)
since += 1
S = clip(S + (line0 - S) / tau, -1000, 1000)
cooling = int(since <= cooldown and abs(S) >= 0.005)
needed = cooling * (b_base + b_0 * M0 + b_1 * M1) + (1 - cooling) * (r_base + r_0 * M0 + r_1 * M1)
quiet = 1 - int(S >= needed and since >= cooldown)
S *= quiet
since *= quiet
{shift}
line{SLOTS - 1} = 0
""",
    when="after_synapses",
    order=0,
)
cells.set_event_schedule("spike", when="before_synapses")  # so the spikes seen are those of the previous tick
ends = b2.NeuronGroup(copies * terminals, "u : 1\nmu0 : 1\nmu1 : 1")
ends.u = tiled("terminal_strength")
ends.mu0, ends.mu1 = (np.tile(column, copies) for column in given["terminal_modulators"].T)
parts = [cells]
SEND = "\n".join(f"line{slot}_post += sent * int(lag == {slot})" for slot in np.unique(given["synapse_delay"]))
COMMON = "w : 1\nw0 : 1 (constant)\nfade : 1 (constant)\nlag : integer (constant)\n"


def connect(synapses, chosen, senders, keep=slice(None)):
    synapses.connect(i=senders[keep], j=spread(given["synapse_neuron"][chosen], neurons)[keep])
    synapses.w, synapses.w0 = tiled("synapse_weight", chosen)[keep], tiled("synapse_offset", chosen)[keep]
    synapses.lag = lags = tiled("synapse_delay", chosen)[keep]
    synapses.fade = 0.96**lags
    parts.append(synapses)


# Only the synapses of lit pixels are made, so Brian2 gains from sparse input as the fused driver does.
external = given["synapse_input"] >= 0
signals = images[:, given["synapse_input"][external]].ravel()
outer = b2.Synapses(cells, cells, COMMON + "x : 1 (constant)")
connect(outer, external, np.zeros(len(signals), int), signals > 0)
outer.x = signals[signals > 0]
outer.run_regularly("sent = x * (w + w0) * fade\n" + SEND, when="synapses")
outer.run_regularly(ADAPT.format(m_squared=0, active=1), when="after_synapses", order=1)

# A terminal is shared by synapses, so they reach it through linked variables.
chosen = ~external
inner = b2.Synapses(
    cells,
    cells,
    COMMON + "rho0 : 1 (constant)\nrho1 : 1 (constant)\nx : 1\nm0 : 1\nm1 : 1\nend : integer (constant)\n"
    "u : 1 (linked)\nmu0 : 1 (linked)\nmu1 : 1 (linked)",
    on_pre={
        "send": "x = u\nm0 = mu0\nm1 = mu1\nbound0_post += m0 * rho0\nbound1_post += m1 * rho1\n"
        "sent = int(x > 0) * x * (w + w0) * fade\n" + SEND,
        "learn": ADAPT.format(m_squared="m0 * m0 + m1 * m1", active="int(x > 0)")
        + "step = eta_retro * sign * int(x > 0)\n"
        "u = clip(u + step * error, -100, 100)\nmu0 = clip(mu0 + step * m0, -2, 2)\nmu1 = clip(mu1 + step * m1, -2, 2)",
    },
)
listened = given["synapse_terminal"][chosen]
connect(inner, chosen, spread(given["terminal_neuron"][listened], neurons))
inner.rho0, inner.rho1 = (np.tile(column, copies) for column in given["synapse_receptors"][chosen].T)
inner.end = spread(listened, terminals)
for name in ("u", "mu0", "mu1"):
    setattr(inner, name, b2.linked_var(ends, name, index="end"))
inner.learn.when, inner.learn.order = "after_synapses", 1

monitor = b2.SpikeMonitor(cells)
started = time.perf_counter()
# One tick more, since the monitor sees each spike a tick late.
b2.Network(*parts, ends, monitor).run((TICKS + 1) * b2.ms, namespace=k)
b2.device.build(str(folder / "build"), with_output=False)
spikes = np.zeros((copies, TICKS, neurons))
spikes[monitor.i[:] // neurons, np.rint(monitor.t[:] / b2.ms).astype(int) - 1, monitor.i[:] % neurons] = 1
np.save(folder / "spikes", spikes)
print(json.dumps(time.perf_counter() - started), flush=True)
for _ in sys.stdin:
    b2.device.run(str(folder / "build"), "results", with_output=False)
    print(json.dumps(b2.device._last_run_time * TICKS / (TICKS + 1)), flush=True)
