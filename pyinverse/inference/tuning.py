"""Every threshold and tolerance of inference, with its unit and its reason.

A size counts the samples of a signal or of an observation, whichever has more.
"""

# ---- Which method runs. Only `plan.py` reads these.

# Size up to which dense matrices are the fastest way.
DENSE_SIZE = 1024
# The same where each group has its own noise: a matrix for each of many is soon too dear.
GROUPED_DENSE_SIZE = 256
# Size up to which a fit falls back on matrices, for want of structure. It takes seconds there.
LARGEST_DENSE_FIT = 4096
# Size up to which the reduced problem behind a stationary variance is solved exactly.
LARGEST_DENSE_VARIANCE = 2048
# Diagonals on one side of a band. Past this, conjugate gradients beat the factorisation.
WIDEST_BAND = 128
# Entries in a band. Where only the edges are irregular, a few iterations cost less than more.
LARGEST_UNIFORM_BAND = 4e6
# Entries in any other band: half a gigabyte.
LARGEST_BAND = 6e7
# Samples of a signal up to which ADMM's data step converges soon enough with no preconditioner.
LARGEST_UNPRECONDITIONED = 64
# Samples of an observation below which a periodogram is too coarse to fit.
SHORTEST_PERIODOGRAM = 32
# Samples of a signal up to which a few thousand walkers find a denoiser's modes.
LARGEST_EXPLORED = 64
# Multiply-adds in an EM step that may be spent on a noise family that was not asked for.
AFFORDABLE_EM_STEP = 2e9
# What Python's overhead for one group is worth in such a step, in multiply-adds.
GROUP_OVERHEAD = 1e7
# Samples of an observation up to which an M-step keeps whole matrices, to compare families.
LARGEST_COMPARED = 256
# Entries of those matrices over all groups, which every block of the batch sends back.
MOST_COMPARED_ENTRIES = 1 << 20
# Samples of a line past which autoregressive noise is fitted from lagged products, not a matrix.
LONGEST_MATRIX_LINE = 128
# Chains for each observation of a small problem. A large one averages over its samples instead.
SMALL_PROBLEM_CHAINS = 16
# Samples of a signal, and steps, from which neighbouring draws differ too little to count each.
THINNED_SIZE = 64
THINNED_STEPS = 100
THINNING = 4

# ---- Exact posteriors

# The relative standard error of a standard deviation that comes from draws. It takes 62.
STD_ERROR = 0.09
# Groups whose solvers a posterior keeps. More would let memory grow with the batch.
KEPT_SOLVERS = 64
# Iterations of conjugate gradients. A preconditioned blur takes tens.
CG_ITERATIONS = 5000
# The residual passes through the Wiener filter, so it need only be this share of the noise.
CG_NOISE_SHARE = 3e-3
ROUGH_CG_NOISE_SHARE = 0.03  # Rough solves are for variances.
# Limits on that, relative to the observation: rounding, and what a faint signal needs.
TIGHTEST_CG = 1e-10
LOOSEST_CG = 1e-4
LOOSEST_ROUGH_CG = 1e-3
# Relative residual of a solve with the precision, which magnifies it by its condition number.
PRECISION_CG = 1e-8
ROUGH_PRECISION_CG = 1e-5
# The share of the error's energy that may lie beyond an edge's reach.
NEGLECTED_ENERGY = 1e-3
# A constant is taken to be visible if A passes this share of what it passes of white noise.
VISIBLE_LEVEL = 1e-3

# ---- Reweighting

# Gaussian solves. Student noise takes about five, and a few counts a sample about fifteen.
REWEIGHTING_ITERATIONS = 100
# The last move of the prediction, in standard deviations of the noise. It is above what conjugate
# gradients leave, and far below the estimate's own error.
REWEIGHTING_TOLERANCE = 1e-2
# Robust standard deviations of the residual past which the first guess leaves a sample out.
OUTLIER_DISTANCE = 4.0
# Turns of leaving out and predicting under one fit. An outlier's pull fades by about half in each.
OUTLIER_SWEEPS = 4
# Fits of the noise without the outliers, and the relative change of its variance that ends them.
OUTLIER_FITS = 20
OUTLIER_FIT_TOLERANCE = 0.1
# Observations whose variances lie within this factor share one white stand-in for their noise.
SHARED_VARIANCE_RATIO = 2.0
# A sample's least precision in a stand-in, relative to its row's mean. It keeps variances finite.
LEAST_INFORMATION = 1e-4

# ---- Splitting

ADMM_ITERATIONS = 500
# An iteration's move, as a share of the signals' spread.
CONVEX_TOLERANCE = 3e-4
DENOISER_TOLERANCE = 1e-3  # Looser, since a denoiser's iteration need not settle fully.
# The data step is solved roughly, since what is left over is taken up in the next.
DATA_STEP_TOLERANCE = 0.1
DATA_STEP_ITERATIONS = 30
PRECONDITIONED_DATA_STEP_ITERATIONS = 4
UNEVEN_DATA_STEP_ITERATIONS = 10  # Where samples have weights that the preconditioner lacks.

# ---- Descent. The first four are the authors' own.

DESCENT_STEPS = 300
MOMENTUM = 0.9
DESCENT_RATE = 0.1  # Over the largest curvature.
DAEP_WEIGHT = 13.75  # Over σ².
# Over the last tenth of the steps, in σ. The noise of the steps alone wanders about half as far.
LARGEST_DRIFT = 10
POWER_ITERATIONS = 30  # For the first curvature. Later ones go on from it.
SMOOTHING_PROBES = 16  # Random signals that stand in for all of A's columns.

# ---- Sampling

# Steps of warm-up. A Gaussian's preconditioner is exact from the start, so it needs fewer.
WARMUP = 500
GAUSSIAN_WARMUP = 150
# The best rate in many dimensions (Roberts and Rosenthal, 1998).
TARGET_ACCEPTANCE = 0.574
# Gelman and Rubin's limit for chains that have mixed.
LARGEST_RHAT = 1.1
# The root mean square gap between Simpson's rule and the trapezoid rule that a step may leave. A
# mean, or a mean over accepted steps, misses the rare jumps between modes, where the rule fails.
LARGEST_GAP = 0.12
ADAPTATION_WINDOW = 10  # Steps between changes of the step size.
# (share of the warm-up at which to probe, least curvature relative to the last guess)
CURVATURE_PROBES = ((0.1, 0.02), (0.2, 0.05), (0.3, 0.1), (0.4, 0.25), (0.55, 0.25))
# Random secants behind a large prior's curvature, and the bands of each axis that pool them.
SPECTRUM_PROBES = 4
SPECTRUM_BANDS = 32
# The share of the noise's variance that stays, however much a denoiser's smoothing explains.
LEAST_NOISE_KEPT = 0.25
# Multiply-adds of one chain in a call of the kernel, so that Python soon answers Ctrl-C.
PRODUCTS_A_CALL = 2e8
# Walkers and steps that explore a denoiser.
EXPLORERS = 2048
EXPLORING_STEPS = 25
# Batches of consecutive draws whose sums are kept for R-hat and ESS, and the fewest steps in each.
MOST_BATCHES = 16
SHORTEST_BATCH = 25
# Effective draws, on average over the samples, that EM collects for `std`. With fewer, the chains
# have seen too little of the posterior, and their spread is too small.
LEAST_EFFECTIVE_DRAWS = 24
# The most that one E-step is lengthened to collect them.
LONGEST_E_STEP = 64

# ---- Monte Carlo EM

HELD_DRAW_ELEMENTS = 1 << 22  # Of draws in memory at once.
# Relative change of the noise's level under which E-steps are alike enough to be averaged.
AVERAGED_CHANGE = 0.05
# The share of accepted proposals under which the chains count as stuck.
LEAST_ACCEPTANCE = 0.02
# The least first noise, as a share of the observations' power. EM cannot climb from far too low.
LEAST_FIRST_NOISE = 1e-4
# The first noise where nothing can be fitted, as such a share.
GUESSED_FIRST_NOISE = 0.1


def em_tolerance(sampling_error: float) -> float:
    """The relative change of the noise's level at which EM stops. The chains' own jitter grows
    with the level's `sampling_error`."""
    return 0.005 + 0.1 * min(sampling_error, 0.3)


# ---- Fits of the noise

FIT_ITERATIONS = 500
# Of a group's log likelihood: far less than its sampling error.
FIT_TOLERANCE = 1e-3
# A fit gives up once it is behind the best by more than this many of its latest gains.
HOPELESS_GAINS = 30
# Log likelihood within which the simpler model wins.
TIE = 0.5
# The least noise, as a share of the blurred signal's power: near float64's rounding.
QUIETEST = 1e-13
# Further orders whose scores an autoregressive fit looks at.
LOOK_AHEAD = 4
# The highest order of fitted autoregressive noise.
HIGHEST_ORDER = 32
# Data count as at least this many, so that a parameter never costs less than in Akaike's rule.
LEAST_DATA = 8
# Relative to the typical gain. A periodogram takes fainter samples as gaps, or their noise would
# swamp it.
FAINT_GAIN = 0.2
