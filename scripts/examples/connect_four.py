#!/usr/bin/env python3
"""Learns Connect Four by playing itself, as AlphaZero does. docs/self-play.md walks through it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from live import Array, Experiment, Server

CONFIG = """\
data:
  type: npy
  path: samples
  inputs: [board]
  layout: nchw
  normalize: none
  val: 0
  follow: {keep: 100000, reuse: 8}
blocks:
  unit: [conv: {filters: 32, padding: same, bias: false}, batch_norm, relu]
model:
  - unit: {repeat: 4}
  - flatten
  - dense: 64
  - relu: {as: trunk}
  - dense: {units: 7, as: policy}
  - dense: {units: 1, from: trunk}
  - tanh: {as: value}
outputs:
  policy: {target: visits, loss: cross_entropy}
  value: {target: result, loss: {type: mse, standardize: false}}
optimizer: {type: adamw, lr: 2e-3, weight_decay: 0.05}
batch_size: 128
steps: 10000000
checkpoint: {every: 50steps}
"""

GAMES, SIMULATIONS = 128, 32  # side by side, and for each move
CURIOSITY = 1.5  # how much the search trusts the policy over the values that it has seen
NOISE, RANDOM_MOVES = 0.25, 10  # these vary the games of self-play
COLUMNS, ROWS = 7, 6
HEIGHT = ROWS + 1  # a column's bits. The top one stays empty, so that no line wraps round

chance = np.random.default_rng(0)


class Board(NamedTuple):
    """A bit for each stone, as the player to move sees them."""

    mine: int = 0
    theirs: int = 0

    def moves(self) -> list[int]:
        taken = self.mine | self.theirs
        return [column for column in range(COLUMNS) if not taken >> (column * HEIGHT + ROWS - 1) & 1]

    def after(self, column: int) -> "Board":
        taken = self.mine | self.theirs
        stone = (taken + (1 << column * HEIGHT)) & ~taken
        return Board(self.theirs, self.mine | stone)

    def result(self) -> float | None:
        """-1 if the player to move has lost, 0 for a draw, and None while the game goes on."""
        for step in (1, HEIGHT - 1, HEIGHT, HEIGHT + 1):
            pairs = self.theirs & self.theirs >> step
            if pairs & pairs >> 2 * step:
                return -1
        return 0 if (self.mine | self.theirs).bit_count() == COLUMNS * ROWS else None

    def cells(self) -> str:
        """The digits of an array [player, column, row]."""
        return f"{self.theirs:049b}{self.mine:049b}"[::-1]


# A judge gives each board a probability for each column, and a value for the player to move.
Verdict = tuple[Sequence[float], float]
Judge = Callable[[list[Board]], list[Verdict]]


def no_network(boards: list[Board]) -> list[Verdict]:
    return [([1 / COLUMNS] * COLUMNS, 0)] * len(boards)


def network(server: Server) -> Judge:
    def judge(boards: list[Board]) -> list[Verdict]:
        outputs = [answer["outputs"] for answer in server.ask([",".join(board.cells()) for board in boards])]
        return [(output["policy"]["probabilities"], output["value"]["value"]) for output in outputs]

    return judge


class Node:
    """A position in a search. `total` adds up its values for the player who moved into it."""

    def __init__(self, column: int = -1, prior: float = 1) -> None:
        self.column, self.prior, self.visits, self.total = column, prior, 0, 0.0
        self.children: list[Node] = []

    def most_promising(self) -> "Node":
        urge = CURIOSITY * math.sqrt(self.visits)
        return max(self.children, key=lambda child: (child.total + urge * child.prior) / (1 + child.visits))


def descend(root: Node, board: Board) -> tuple[list[Node], Board]:
    path = [root]
    while path[-1].children:
        path.append(path[-1].most_promising())
        board = board.after(path[-1].column)
    return path, board


def back_up(path: list[Node], value: float) -> None:
    for node in reversed(path):
        value = -value
        node.visits += 1
        node.total += value


def search(judge: Judge, boards: list[Board], noise: float) -> Array:
    """Each board's share of visits to each column. All trees grow in step, so the judge gets batches."""
    roots = [Node() for _ in boards]
    for _ in range(1 + SIMULATIONS):
        paths, leaves = [], []
        for path, leaf in map(descend, roots, boards):
            if (result := leaf.result()) is not None:
                back_up(path, result)
            else:
                paths.append(path)
                leaves.append(leaf)
        for path, leaf, (priors, value) in zip(paths, leaves, judge(leaves), strict=True):
            if len(path) == 1:
                priors = ((1 - noise) * np.array(priors) + noise * chance.dirichlet([1] * COLUMNS)).tolist()
            path[-1].children = [Node(column, priors[column]) for column in leaf.moves()]
            back_up(path, value)
    visits = np.zeros((len(boards), COLUMNS))
    for row, root in zip(visits, roots, strict=True):
        for child in root.children:
            row[child.column] = child.visits
    return visits / SIMULATIONS


class Game:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.history: list[tuple[Board, Array]] = []  # each position, and its visits

    def result(self, move: int) -> float:
        """For the player who made this move."""
        return (self.board.result() or 0) * (-1 if (len(self.history) - move) % 2 else 1)


def play(first: Judge, second: Judge, starts: list[Board], explores: bool) -> list[Game]:
    games = [Game(board) for board in starts]
    while going := [game for game in games if game.board.result() is None]:
        shares = search(first, [game.board for game in going], NOISE if explores else 0)
        for game, visits in zip(going, shares, strict=True):
            gambles = explores and len(game.history) < RANDOM_MOVES
            game.history.append((game.board, visits))
            game.board = game.board.after(
                int(chance.choice(COLUMNS, p=visits) if gambles else visits.argmax())
            )
        first, second = second, first
    return games


def self_play(judge: Judge) -> dict[str, Array]:
    """The samples of a round of games. Each position counts twice, since its mirror image is as good."""
    games = play(judge, judge, [Board()] * GAMES, explores=True)
    cells = [list(board.cells()) for game in games for board, _ in game.history]
    boards = np.array(cells, np.float32).reshape(-1, 2, COLUMNS, HEIGHT)
    visits = np.array([visits for game in games for _, visits in game.history], np.float32)
    results = np.array([game.result(move) for game in games for move in range(len(game.history))], np.float32)
    return {
        "board": np.concatenate([boards, boards[:, :, ::-1]]),
        "visits": np.concatenate([visits, visits[:, ::-1]]),
        "result": np.concatenate([results, results]),
    }


def match(ours: Judge, theirs: Judge) -> list[float]:
    """Our results in 100 games: from the empty board and after any two moves, with each side first."""
    starts = [Board(), *(Board().after(a).after(b) for a in range(COLUMNS) for b in range(COLUMNS))]
    results = [game.result(0) for game in play(ours, theirs, starts, explores=False)]
    return results + [game.result(1) for game in play(theirs, ours, starts, explores=False)]


def main() -> None:
    experiment = Experiment(__doc__, CONFIG, minutes=5, out="runs/connect-four")
    experiment.add_samples(**self_play(no_network))
    experiment.save_untrained("untrained")
    with experiment.train("run"), experiment.serve("run") as server:
        while experiment.goes_on():
            experiment.add_samples(**self_play(network(server)))
            print(f"{experiment.elapsed():4.0f} s: {GAMES * experiment.files} games", flush=True)
    with experiment.serve("run") as trained, experiment.serve("untrained") as untrained:
        results = match(network(trained), network(untrained))
    won, drawn, lost = (results.count(result) for result in (1, 0, -1))
    experiment.report(f"against the untrained network: {won} won, {drawn} drawn, {lost} lost")


if __name__ == "__main__":
    main()
