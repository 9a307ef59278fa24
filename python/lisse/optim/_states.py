"""The states of transformations. C++ makes them by name, so the names and the order of the fields must agree.

Saved checkpoints hold these fields' names, so none may change.
"""

# A field named `count` hides the method of tuples.
# mypy: disable-error-code="assignment"

from typing import NamedTuple

from lisse.typing import PyTree


class EmptyState(NamedTuple):
    """The state of a transformation that remembers nothing."""


class MaskedNode(NamedTuple):
    """Stands in a state for a parameter that a mask left out."""


class AddNoiseState(NamedTuple):
    """The state of `add_noise`."""

    count: PyTree
    rng_key: PyTree


class ApplyEvery(NamedTuple):
    """The state of `apply_every`."""

    count: PyTree
    grad_acc: PyTree


class ApplyIfFiniteState(NamedTuple):
    """The state of `apply_if_finite`."""

    notfinite_count: PyTree
    last_finite: PyTree
    total_notfinite: PyTree
    inner_state: PyTree


class ConditionallyMaskState(NamedTuple):
    """The state of `conditionally_mask`."""

    step: PyTree
    inner_state: PyTree


class ConditionallyTransformState(NamedTuple):
    """The state of `conditionally_transform`."""

    inner_state: PyTree
    step: PyTree


class EmaState(NamedTuple):
    """The state of `ema`."""

    count: PyTree
    ema: PyTree


class FactoredState(NamedTuple):
    """The state of `scale_by_factored_rms`."""

    count: PyTree
    v_row: PyTree
    v_col: PyTree
    v: PyTree


class InjectStatefulHyperparamsState(NamedTuple):
    """The state of `inject_hyperparams`."""

    count: PyTree
    hyperparams: PyTree
    hyperparams_states: PyTree
    inner_state: PyTree


class WrappedScheduleState(NamedTuple):
    """The step of a schedule under `inject_hyperparams`."""

    count: PyTree


class LookaheadState(NamedTuple):
    """The state of `lookahead`."""

    fast_state: PyTree
    steps_since_sync: PyTree


class MaskedState(NamedTuple):
    """The state of `masked`."""

    inner_state: PyTree


class MultiStepsState(NamedTuple):
    """The state of `MultiSteps`."""

    mini_step: PyTree
    gradient_step: PyTree
    inner_opt_state: PyTree
    acc_grads: PyTree
    skip_state: PyTree


class MuonState(NamedTuple):
    """The state of `scale_by_muon`."""

    count: PyTree
    mu: PyTree
    ns_coeffs: PyTree


class PartitionState(NamedTuple):
    """The state of `partition`."""

    inner_states: PyTree


class ReduceLROnPlateauState(NamedTuple):
    """The state of `reduce_on_plateau`."""

    scale: PyTree
    best_value: PyTree
    plateau_count: PyTree
    cooldown_count: PyTree
    count: PyTree
    avg_value: PyTree


class ScaleByAdaDeltaState(NamedTuple):
    """The state of `scale_by_adadelta`."""

    e_g: PyTree
    e_x: PyTree


class ScaleByAdamState(NamedTuple):
    """The state of `scale_by_adam`."""

    count: PyTree
    mu: PyTree
    nu: PyTree


class ScaleByAdanState(NamedTuple):
    """The state of `scale_by_adan`."""

    m: PyTree
    v: PyTree
    n: PyTree
    g: PyTree
    t: PyTree


class ScaleByAmsgradState(NamedTuple):
    """The state of `scale_by_amsgrad`."""

    count: PyTree
    mu: PyTree
    nu: PyTree
    nu_max: PyTree


class ScaleByBacktrackingLinesearchState(NamedTuple):
    """The state of `scale_by_backtracking_linesearch`."""

    learning_rate: PyTree
    value: PyTree
    grad: PyTree
    info: PyTree


class BacktrackingLinesearchInfo(NamedTuple):
    """How the last backtracking search went."""

    num_linesearch_steps: PyTree
    decrease_error: PyTree


class ScaleByBeliefState(NamedTuple):
    """The state of `scale_by_belief`."""

    count: PyTree
    mu: PyTree
    nu: PyTree


class ScaleByLBFGSState(NamedTuple):
    """The state of `scale_by_lbfgs`."""

    count: PyTree
    params: PyTree
    updates: PyTree
    diff_params_memory: PyTree
    diff_updates_memory: PyTree
    weights_memory: PyTree


class ScaleByLionState(NamedTuple):
    """The state of `scale_by_lion`."""

    count: PyTree
    mu: PyTree


class ScaleByNovogradState(NamedTuple):
    """The state of `scale_by_novograd`."""

    count: PyTree
    mu: PyTree
    nu: PyTree


class ScaleByOptimisticGradientState(NamedTuple):
    """The state of `scale_by_optimistic_gradient`."""

    is_initial_step: PyTree
    previous_gradient: PyTree


class ScaleByRStdDevState(NamedTuple):
    """The state of `scale_by_stddev`."""

    mu: PyTree
    nu: PyTree


class ScaleByRStdDevWithCountState(NamedTuple):
    """The state of `scale_by_stddev` with bias correction."""

    count: PyTree
    mu: PyTree
    nu: PyTree


class ScaleByRmsState(NamedTuple):
    """The state of `scale_by_rms`."""

    nu: PyTree


class ScaleByRmsWithCountState(NamedTuple):
    """The state of `scale_by_rms` with bias correction."""

    count: PyTree
    nu: PyTree


class ScaleByRpropState(NamedTuple):
    """The state of `scale_by_rprop`."""

    step_sizes: PyTree
    prev_updates: PyTree


class ScaleByRssState(NamedTuple):
    """The state of `scale_by_rss`."""

    sum_of_squares: PyTree


class ScaleBySM3State(NamedTuple):
    """The state of `scale_by_sm3`."""

    mu: PyTree
    nu: PyTree


class ScaleByScheduleState(NamedTuple):
    """The state of `scale_by_schedule`."""

    count: PyTree


class ScaleByZoomLinesearchState(NamedTuple):
    """The state of `scale_by_zoom_linesearch`."""

    learning_rate: PyTree
    value: PyTree
    grad: PyTree
    info: PyTree


class ZoomLinesearchInfo(NamedTuple):
    """How the last zoom search went. An error of 0 means that its condition was met."""

    num_linesearch_steps: PyTree
    decrease_error: PyTree
    curvature_error: PyTree


class TraceState(NamedTuple):
    """The state of `trace`."""

    trace: PyTree


class WeightDecaySchedule(NamedTuple):
    """The state of `add_decayed_weights` with a schedule."""

    count: PyTree


class ZeroNansState(NamedTuple):
    """The state of `zero_nans`."""

    found_nan: PyTree


class LookaheadParams(NamedTuple):
    """The parameters of `lookahead`. Gradients are taken at the fast ones, and the slow ones are evaluated."""

    fast: PyTree
    slow: PyTree

    @classmethod
    def init_synced(cls, params: PyTree) -> "LookaheadParams":
        """Both as `params`."""
        return cls(params, params)


AdaptiveGradClipState = AddDecayedWeightsState = ClipByGlobalNormState = ClipState = EmptyState
NonNegativeParamsState = ScaleByTrustRatioState = ScaleState = EmptyState
InjectHyperparamsState = InjectStatefulHyperparamsState
MultiTransformState = PartitionState

del NamedTuple, PyTree  # lisse.optim takes all the other names
