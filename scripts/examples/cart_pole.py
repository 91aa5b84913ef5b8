#!/usr/bin/env python3
"""Learns to balance a pole on a cart by deep Q-learning."""

import time

import numpy as np
from live import Array, Experiment, Server

CARTS, MOVES = 32, 8  # side by side, and in each round
MEMORY, REPLAYED = 100_000, 2048  # moves that are kept, and that each round learns from
REUSE, BATCH = 2, 128
STEPS = REPLAYED * REUSE // BATCH  # of training, for each round
DISCOUNT, EXPLORATION, LONGEST = 0.99, 0.2, 500

# The network values a push to the left and one to the right. Only the push that was made has a target, so the
# other is missing. Targets come from the moving average of the weights, which is the target network.
CONFIG = f"""\
data:
  type: npy
  path: samples
  inputs: [state]
  normalize: none
  val: 0
  follow: {{keep: {REPLAYED}, reuse: {REUSE}}}
model: [dense: 64, relu, dense: 64, relu, dense: {{units: 2, as: q}}]
outputs:
  q: {{loss: {{type: mse, standardize: false, missing: ignore}}}}
optimizer: {{type: adam, lr: 5e-4}}
ema: 0.97
batch_size: {BATCH}
steps: 100000000
checkpoint: {{every: {STEPS}steps}}
"""

# A state is the cart's place and speed, and the pole's angle and speed, in metres, radians and seconds.
TRACK, TILT = 2.4, np.radians(12)  # an episode ends past either
USUAL_SIZES = np.array([TRACK, 2, TILT, 2])

chance = np.random.default_rng(0)


def fresh_states(count: int) -> Array:
    return chance.uniform(-0.05, 0.05, (count, 4))


def pushed(states: Array, rightwards: Array) -> Array:
    """The states 20 ms later, with the constants of Barto, Sutton and Anderson (1983)."""
    gravity, mass, pole_mass, half_length, force = 9.8, 1.1, 0.1, 0.5, 10
    _, speed, angle, turning = states.T
    sin, cos = np.sin(angle), np.cos(angle)
    thrust = (np.where(rightwards, force, -force) + pole_mass * half_length * turning**2 * sin) / mass
    torque = (gravity * sin - cos * thrust) / (half_length * (4 / 3 - pole_mass * cos**2 / mass))
    acceleration = thrust - pole_mass * half_length * torque * cos / mass
    return np.asarray(states + 0.02 * np.column_stack([speed, acceleration, turning, torque]))


def has_failed(states: Array) -> Array:
    return np.asarray((abs(states[:, 0]) > TRACK) | (abs(states[:, 2]) > TILT))


def values(server: Server | None, states: Array) -> Array:
    """Of both pushes in each state. Before there is a network, they are all zero."""
    if not server:
        return np.zeros((len(states), 2))
    lines = [f"{a:.5f},{b:.5f},{c:.5f},{d:.5f}" for a, b, c, d in (states / USUAL_SIZES).tolist()]
    return np.array([answer["value"] for answer in server.ask(lines)])


class Learner:
    """Drives the carts, and remembers their latest moves."""

    def __init__(self) -> None:
        self.carts, self.ages = fresh_states(CARTS), np.zeros(CARTS, int)
        self.states, self.pushes, self.moves = np.zeros((MEMORY, 4)), np.zeros(MEMORY, int), 0

    def move(self, server: Server | None) -> None:
        explores = chance.random(CARTS) < (EXPLORATION if server else 1)
        pushes = np.where(explores, chance.integers(2, size=CARTS), values(server, self.carts).argmax(1))
        places = (self.moves + np.arange(CARTS)) % MEMORY
        self.states[places], self.pushes[places] = self.carts, pushes
        self.moves += CARTS
        self.carts, self.ages = pushed(self.carts, pushes), self.ages + 1
        ended = has_failed(self.carts) | (self.ages == LONGEST)
        self.carts[ended], self.ages[ended] = fresh_states(ended.sum()), 0

    def samples(self, server: Server | None) -> dict[str, Array]:
        """Plays a round, and gives old and new moves fresh targets. A failure is worth -1, and all else 0."""
        for _ in range(MOVES):
            self.move(server)
        chosen = chance.integers(min(self.moves, MEMORY), size=REPLAYED)
        states, pushes = self.states[chosen], self.pushes[chosen]
        following = pushed(states, pushes)
        future = values(server, following).max(1).clip(-1, 0)
        q = np.full((REPLAYED, 2), np.nan, np.float32)
        q[np.arange(REPLAYED), pushes] = np.where(has_failed(following), -1, DISCOUNT * future)
        return {"state": (states / USUAL_SIZES).astype(np.float32), "q": q}


def evaluate(server: Server) -> float:
    """The mean length of 100 episodes with no exploration."""
    states, steps = fresh_states(100), 0
    for _ in range(LONGEST):
        steps += len(states)
        if len(states):
            states = pushed(states, values(server, states).argmax(1))
            states = states[~has_failed(states)]
    return steps / 100


def main() -> None:
    experiment, learner = Experiment(__doc__, CONFIG, minutes=3, out="runs/cart-pole"), Learner()
    experiment.add_samples(**learner.samples(None))
    with experiment.train("run"), experiment.serve("run") as server:
        while experiment.goes_on():
            if server.ask(["0,0,0,0"])[0]["step"] < STEPS * experiment.files:
                time.sleep(0.005)  # the run has yet to learn the last round's targets
                continue
            if experiment.files % 100 == 0:
                steps = evaluate(server)
                print(f"{experiment.elapsed():4.0f} s: {learner.moves} moves, {steps:.0f} steps", flush=True)
                if steps == LONGEST:  # Q-learning does not get better steadily, so it stops while it is ahead
                    break
            experiment.add_samples(**learner.samples(server))
    with experiment.serve("run") as server:
        steps = evaluate(server)
    experiment.report(f"balanced for {steps:.1f} of {LONGEST} steps, on average over 100 new episodes")


if __name__ == "__main__":
    main()
