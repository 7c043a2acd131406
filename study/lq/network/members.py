"""An unknown system of a network as a plant of its own, with its share of the prior, the logs and the safe gain."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from coseed.agents.lq.config import NO_LOG, AgentConfig, AgentGroup, Log, LogSummary, Prior, Tracking
from coseed.agents.lq.logs import summarized
from coseed.agents.lq.user.config import Unknown
from coseed.errors import InputError
from coseed.lq.build_agents.recipes import AgentRecipe
from coseed.lq.build_agents.tracking import initial_input
from coseed.lq.build_plant.priors import checked_noise, prior_of, stated_prior, unsafe_gain
from coseed.lq.build_plant.shapes import shaped
from coseed.lq.network.scenario import NetworkScenario
from coseed.lq.spec import LinearSpec
from coseed.numerics.arrays import Floats, Ints, Words
from coseed.numerics.linalg import as_float_array
from coseed.numerics.schedule import Schedule
from coseed.plant.lq.model import Model, assemble
from coseed.plant.lq.network.model import Hidden, Network
from coseed.plant.lq.optimal.assumptions import unmoved_mode
from coseed.plant.lq.optimal.solution import Problem
from coseed.plant.lq.optimal.steady_state import SteadyStates
from coseed.plant.lq.signals import Disturbances, Signals

_EXACT, _FLAT = 1e100, 1e-100  # weights of a prior
_LEAST_SHARE = 1e-4  # more makes a system that hardly matters probe too boldly


def _noise_costs(model: Model) -> Floats:
    """What one step's noise costs in each system, for each of its states."""
    return np.add.reduceat(model.noise.diagonal() * model.Q.diagonal(), model.states[:-1]) / np.diff(model.states)


def _lone_weights(network: Network, x: Ints, u: Ints, system: int) -> tuple[Floats, Floats]:
    """Q and R of an unknown system alone: its own, and the cost of what it does to known systems in one step.

    Its effect may show only further on, or in an unknown system. A learner that saw nothing to gain would never probe,
    so its noise costs at least a share of what the noise of those who see it does.
    """
    model, variances = network.model, network.model.noise.diagonal()[x]
    Q, R = (
        (own[at][:, at] + effect[:, at].T @ model.Q @ effect[:, at]).toarray()
        for own, effect, at in ((model.Q, model.A, x), (model.R, model.B, u))
    )
    least = _LEAST_SHARE * _noise_costs(model)[network.graph.seeing([system]).systems].mean()
    lack = max(least - np.mean(Q.diagonal() * variances), 0.0)
    return Q + np.diag(lack / np.where(variances > 0, variances, np.inf)), R


class LonePlant:
    """The parents' states and inputs are its measured disturbances. They follow the signals that it learns."""

    def __init__(self, spec: LinearSpec, scenario: NetworkScenario, hidden: Hidden) -> None:
        self._spec, self._scenario, self._hidden, model = spec, scenario, hidden, scenario.network.model
        x, n = hidden.rows, int(model.states[-1])
        self._inputs = u = np.arange(*model.inputs[hidden.system : hidden.system + 2])
        self._own, self._parents = np.split(hidden.columns, [len(x) + len(u)])
        self._whole, self._noise = (n, sum(model.B.shape)), model.noise[x][:, x].toarray()
        alone = assemble(*_lone_weights(scenario.network, x, u, hidden.system), self._noise, [])
        self._problem = Problem(alone, np.zeros((len(x), len(self._own))))
        self._learned = max(scenario.network.learned, 1)
        self._priors: dict[AgentRecipe, tuple[Prior, Tracking, Floats | None]] = {}

    def _block(self, M: Floats | None, rows: Ints, columns: Ints, whole: tuple[int, int]) -> Floats | None:
        """This system's part of a matrix for the whole plant. Any other matrix is for each unknown system."""
        return M[np.ix_(rows, columns)] if M is not None and M.shape == whole else M

    def _prior(self, recipe: AgentRecipe) -> tuple[Prior, Tracking, Floats | None]:
        """That of its own columns, that of its parents', and the study's `prior_std`."""
        if recipe in self._priors:
            return self._priors[recipe]
        rows, own, width = self._hidden.rows, self._own, self._whole[1]
        tables, given = {}, {"prior_mean": np.zeros(())}
        for key, table in recipe.tables.items():
            keys = {
                name: M for name in ("prior_mean", "prior_std", "prior_cov") if (M := getattr(table, name)) is not None
            }
            if keys.keys() - {"prior_mean"}:  # which replaces how sure the earlier tables were
                given = {"prior_mean": given["prior_mean"]}
            given |= keys
            blocks = {name: self._block(M, rows, own, self._whole) for name, M in keys.items()}
            blocks["prior_cov"] = self._block(table.prior_cov, own, own, (width, width))
            tables[key] = table.model_copy(update=blocks)
        name = f"system {self._hidden.system + 1}"
        whose = f" of {name} alone, or else like the whole plant's, which is {self._whole[0]} x {width}"
        stated = stated_prior(tables, len(rows), len(own), whose)
        key, learns = f"{self._spec.plant_key}.noise", not recipe.is_users_agent
        noise = checked_noise(key, self._noise, stated, name) if learns else self._noise
        tracking = replace(self._tracking, parent_means=self._of_parents(given["prior_mean"], 0.0))
        tracking = replace(tracking, parent_weights=self._weights(given.get("prior_cov"), given.get("prior_std")))
        prior = prior_of(stated, self._problem.coordinates.planning, noise, learns)
        self._priors[recipe] = prior, tracking, given.get("prior_std")
        return self._priors[recipe]

    def _of_parents(self, M: Floats, default: float) -> Floats:
        """The parents' columns of a matrix like [A B], or of a number for every entry."""
        shape = len(self._hidden.rows), len(self._parents)
        if M.shape == self._whole:
            return M[np.ix_(self._hidden.rows, self._parents)]
        return np.full(shape, default if M.ndim else M)

    def _weights(self, cov: Floats | None, std: Floats | None) -> Floats:
        """The noise's variance over that of each parent's column. By default a parent's unit is its natural one."""
        model, noise = self._scenario.network.model, self._noise.diagonal()
        variances, costs = model.noise.diagonal(), _noise_costs(model)
        weights = np.append(variances, np.repeat(costs, np.diff(model.inputs)) / model.R.diagonal())[self._parents]
        if cov is not None and cov.size == 1:
            weights = np.full(len(weights), noise.mean() / cov.item())
        elif cov is not None and len(cov) == self._whole[1]:
            weights = noise.mean() / cov.diagonal()[self._parents]
        elif std is not None and not np.isnan(stds := self._of_parents(std, np.nan)).any():
            if len(mixed := self._parents[stds.any(axis=0) & ~stds.all(axis=0)]):
                raise InputError(
                    f"learner.prior_std: column {mixed[0] + 1} of [A B] ties system {self._hidden.system + 1} to "
                    "another, and such a column is learned whole. Make all its entries in that system 0, or none."
                )
            with np.errstate(divide="ignore", invalid="ignore"):
                weights = np.where(stds.any(axis=0), (noise[:, None] / stds**2).min(axis=0), _EXACT)
        return as_float_array(np.maximum(weights, _FLAT))

    @cached_property
    def _tracking(self) -> Tracking:
        """Without signals, there is a constant all the same, whose gain is known to be zero."""
        signals, rows, parents = self._scenario.signals, self._hidden.rows, len(self._parents)
        public = signals.setpoint[rows].toarray() if signals else np.zeros((len(rows), 1))
        setpoint = np.insert(public, [self._learned] * parents, 0.0, axis=1)
        q, p, matrix = setpoint.shape[1], len(self._own), sparse.csr_array(setpoint)
        own = Signals(
            Schedule.constant(np.zeros(q)), [""] * q, self._learned + parents, 0 * matrix, matrix, Disturbances([], [])
        )
        swings = np.ptp(signals.schedule.values[:, : self._learned], axis=0) if signals else np.zeros(1)
        cost = SteadyStates(self._problem.model, own).cost
        maps = np.eye(p + q, p), np.zeros((p + q, 0)), as_float_array(setpoint.T), np.zeros(0)
        reach, has_offset = self._parent_reach(), signals is not None
        return Tracking(q, np.pad(swings, (0, parents)), cost, *maps, parent_reach=reach, has_offset=has_offset)

    def _parent_reach(self) -> Floats:
        """Only a parent that sees this system can help it. A state without a cost is priced by its noise."""
        network, model = self._scenario.network, self._scenario.network.model
        sees = np.isin(np.arange(model.systems), network.graph.seeing([self._hidden.system]).systems)
        helps = np.repeat(np.tile(sees, 2), np.append(np.diff(model.states), np.diff(model.inputs)))
        prices = np.append(model.Q.diagonal(), model.R.diagonal())
        free = np.pad(model.noise.diagonal(), (0, model.inputs[-1])) / (_noise_costs(model).mean() or 1.0)
        squares = np.divide(1, prices, out=free, where=prices > 0)
        return as_float_array(np.sqrt(squares * helps)[self._parents])

    @cached_property
    def _log(self) -> LogSummary:
        logs, measured = [], self._scenario.measured
        for log in self._spec.learner.data or ():
            xu, x = np.hstack([log.x[:-1], log.u]), log.x[:, self._hidden.rows]
            beside = [xu[:, self._parents]] if log.disturbance is None else [log.disturbance, xu[:, self._parents]]
            logs.append(Log(x, log.u[:, self._inputs], np.hstack(beside)))
        own = sparse.block_diag([np.zeros((0, 1)) if measured is None else measured, np.eye(len(self._parents))])
        return summarized(logs, own.toarray()) if logs else NO_LOG

    def _initial_gain(self) -> Floats | None:
        if (K := self._spec.learner.initial_gain) is None:
            return None
        x, u, (n, width) = self._hidden.rows, self._inputs, self._whole
        if K.shape == (width - n, n) and np.delete(K[u], x, axis=1).any():
            raise InputError(
                f"learner.initial_gain: agent {self._hidden.system + 1} plays it on its own state alone. Make the "
                "other entries of its rows 0."
            )
        own = self._block(K, u, x, (width - n, n))
        assert own is not None
        why = f"for system {self._hidden.system + 1} alone, or else {width - n} x {n} for the whole plant"
        return shaped("learner.initial_gain", own, len(u), len(x), why)

    def unsafe_gain(self) -> list[str]:
        """What there is to say of the initial gain, which has to hold this system while its parents rest."""
        if (K := self._initial_gain()) is None:
            return []
        return unsafe_gain(self._truth, K, self._hidden.system + 1)

    def check_stabilizable(self) -> None:
        """A learner holds its system alone until the team relies on its model, which it then never would."""
        if mode := unmoved_mode(*np.hsplit(self._truth, [len(self._truth)])):
            raise InputError(
                f"{self._spec.plant_key}: the unknown system {self._hidden.system + 1} is learned as a plant of its "
                f"own, but none of its own inputs moves {mode}. Merge it with the system that holds it, or make it "
                'known. Only learning needs this: learner.name = "optimal" does without.'
            )

    @cached_property
    def _truth(self) -> Floats:
        """Its own [A B], which is for checks alone."""
        return as_float_array(self._scenario.system.dynamics[self._hidden.rows][:, self._own].toarray())

    def stated(self, recipe: AgentRecipe) -> tuple[Floats, Floats]:
        """The prior's mean and `prior_std`, in its own columns and its parents'. NaN stands for no `prior_std`."""
        prior, tracking, std = self._prior(recipe)
        own = np.full(prior.mean.shape, np.nan) if prior.std is None else prior.std
        parents = self._of_parents(np.array(np.nan) if std is None else std, np.nan)
        return np.hstack([prior.mean, tracking.parent_means]), np.hstack([own, parents])

    def first_model(self, recipe: AgentRecipe) -> Floats:
        """The prior's mean or, as no steady state follows from that, a system that stays at its first state."""
        prior, tracking, _ = self._prior(recipe)
        mean = np.hstack([prior.mean, tracking.parent_means])
        if not (learned := self._scenario.network.learned):
            return mean
        return np.hstack([0 * mean, self._scenario.public_x0[self._hidden.rows, None] * np.eye(1, learned)])

    def unknown(self, recipe: AgentRecipe, places: Ints) -> Unknown:
        """For a user's agent, with one prior for its own columns and its parents'."""
        prior, tracking, given = self._prior(recipe)
        variances, std = self._noise.diagonal().mean() / tracking.parent_weights, None
        if prior.std is not None and given is not None:
            stated = self._of_parents(given, np.nan)
            parents = np.where(np.isnan(stated), np.sqrt(variances), stated)
            std, variances = np.hstack([prior.std, parents]), np.mean(parents**2, axis=0)
        mean, cov = np.hstack([prior.mean, tracking.parent_means]), block_diag(prior.cov, np.diag(variances))
        first_input = initial_input(self._spec, self._scenario, self._inputs)
        return Unknown(
            self._hidden.columns, Prior(mean, cov, prior.noise, std), self._initial_gain(), first_input, places
        )

    def config(self, recipe: AgentRecipe, keys: Words) -> AgentConfig:
        spec, (prior, tracking, _), coordinates = self._spec, self._prior(recipe), self._problem.coordinates
        limits = self._scenario.limits[:, self._inputs].copy()
        return AgentConfig(
            planning=coordinates.planning,
            estimate_dynamics=coordinates.dynamics,
            group=AgentGroup(range(1), 0, self._problem.local_gain, coordinates.L),
            prior=prior,
            horizon=spec.horizon,
            keys=keys,
            sampler=spec.seeds.sampler,
            delta=spec.learner.delta,
            attempts=spec.learner.attempts,
            input_memory=spec.input_memory,
            tracking=tracking,
            input_limits=limits if np.isfinite(limits).any() else None,
            log=self._log,
            initial_gain=self._initial_gain(),
            initial_input=initial_input(spec, self._scenario, self._inputs),
            is_led=True,
        )
