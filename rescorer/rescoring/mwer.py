"""Minimum word error training (MWER): fitting a linear model of arc costs for the fewest expected errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rescorer.lattice.lattices import Lattices
from rescorer.lattice.paths import best_paths, expected_risk
from rescorer.nn.optimiser import Adam

SHARPNESS = 3.0  # errors are expected under posteriors this much sharper than honest ones, to be near the best path's
EPOCHS, LEAST_STEPS, RATE = 6, 100, 0.012
PULL = 30.0  # towards the start: expected errors that a move of 1 nat must save
BIAS_PULL, BIAS_RATE = 0.7, 2.0


@dataclass(frozen=True)
class Minibatch:
    """Some lattices to take a step on. Costs are in nats."""

    lattices: Lattices
    cost: np.ndarray  # for each arc, at the start
    terms: np.ndarray  # float32 [term, arc]
    token: np.ndarray  # the tokens, as the biases that they take,
    token_arc: np.ndarray  # and their arcs
    risk: np.ndarray
    fold: np.ndarray  # for each lattice

    def costs(self, fit: "Fit") -> np.ndarray:
        cost = self.cost + fit.weights @ self.terms[: len(fit.weights)]
        return cost if fit.bias is None else cost + np.bincount(self.token_arc, fit.bias[self.token], len(cost))

    def gradients(self, fit: "Fit", without_fold: int = -1) -> tuple[np.ndarray, np.ndarray]:
        """Of the expected errors, by the sharpened weights and biases."""
        risk = self.risk * (self.fold != without_fold).repeat(np.diff(self.lattices.arc_offsets))
        slope = expected_risk(self.lattices, SHARPNESS * self.costs(fit), risk)[1]
        by_bias = np.zeros(0) if fit.bias is None else np.bincount(self.token, slope[self.token_arc], len(fit.bias))
        return self.terms[: len(fit.weights)] @ slope.astype(np.float32), by_bias

    def errors(self, cost: np.ndarray) -> np.ndarray:
        """Of each lattice's best path, up to a constant."""
        arcs, offsets = best_paths(self.lattices, cost)
        return np.diff(np.append(0, self.risk[arcs].cumsum())[offsets])


@dataclass(frozen=True)
class Fit:
    weights: np.ndarray  # changes to the weights of the first so many terms
    bias: np.ndarray | None = None


class Learner:
    def __init__(self, minibatches: Sequence[Minibatch], biases: int, start: np.ndarray, in_nats: np.ndarray) -> None:
        """Steps are taken in units in which each direction moves the costs of rival paths by about 1 nat.

        So the terms' scales and their correlations do not matter. The measure is the spread of lattices' gradients.
        `start` has the weights of the first terms, which gave the minibatches their costs. `in_nats` marks the terms
        whose weights are known to be near 1 or less, however little the data say about them.
        """
        self.folds = [minibatch.fold for minibatch in minibatches]
        self.minibatches, self._start, self._least_size = minibatches, start, 0.3 * in_nats
        count = len(minibatches[0].terms)
        self._spread, self._curvature, variance = np.zeros((count, count)), np.zeros(biases), 1e-9
        for minibatch in minibatches:
            posterior, slope = expected_risk(minibatch.lattices, SHARPNESS * minibatch.cost, minibatch.risk)
            offsets = minibatch.lattices.arc_offsets
            starts = offsets[:-1][offsets[1:] > offsets[:-1]]
            if len(starts):
                gradients = np.add.reduceat(minibatch.terms * slope.astype(np.float32), starts, axis=1).astype(float)
                self._spread += gradients @ gradients.T
            variance -= slope @ minibatch.risk
            self._curvature += np.bincount(minibatch.token, np.abs(slope[minibatch.token_arc]), biases)
        self._spread /= variance

    def fit(self, terms: int, biases: bool, without_fold: int = -1) -> Fit:
        """Of the first so many terms, on all folds but one."""
        if not terms:
            return Fit(np.zeros(0, np.float32))
        spread = self._spread[:terms, :terms]
        size = np.sqrt(spread.diagonal())
        unit = np.divide(1, np.maximum(size, self._least_size[:terms]), out=np.zeros(terms), where=size > 1e-5)
        values, vectors = np.linalg.eigh(spread * unit * unit[:, None])
        whiten = unit[:, None] * vectors / np.sqrt(np.maximum(values, 0) + 0.02) @ vectors.T
        # Scaling all weights up sharpens the posteriors, which lowers expected errors and changes no best path.
        sharper = whiten.T @ spread[:, : len(self._start)] @ self._start
        whiten -= np.outer(whiten @ sharper, sharper) / max(sharper @ sharper, 1e-12)
        whiten = whiten.astype(np.float32)

        used = [i for i, fold in enumerate(self.folds) if (fold != without_fold).any()]
        move, bias = np.zeros(terms, np.float32), np.zeros(len(self._curvature)) if biases else None
        optimiser, random = Adam({"move": move}), np.random.default_rng(0)
        epochs = max(EPOCHS, -(-LEAST_STEPS // len(used))) if used else 0
        order = [used[i] for _ in range(epochs) for i in random.permutation(len(used))]
        for step, minibatch in enumerate(map(self.minibatches.__getitem__, order)):
            by_weights, by_bias = minibatch.gradients(Fit(whiten @ move, bias), without_fold)
            left = 1 - step / len(order)
            optimiser.step({"move": whiten.T @ by_weights + 2 * PULL * move / len(used)}, RATE * left)
            if bias is not None:
                bias -= BIAS_RATE * 2 * left * (by_bias + BIAS_PULL * bias / len(used)) / (self._curvature + BIAS_PULL)
        return Fit(whiten @ move, bias)

    def cross_validate(self, terms: int, biases: bool) -> np.ndarray:
        """Each lattice's errors under weights that were fitted without its fold."""
        folds = np.concatenate(self.folds)
        errors = np.zeros(len(folds))
        for fold in np.unique(folds):
            fit = self.fit(terms, biases, fold)
            counted = [p.errors(p.costs(fit)) if fold in p.fold else np.zeros(len(p.fold)) for p in self.minibatches]
            errors[folds == fold] = np.concatenate(counted)[folds == fold]
        return errors
