"""Every threshold and tolerance of inference, with its unit and its reason.

A size counts the samples of a signal or of an observation, whichever has more.
"""

import math

# ---- Which method runs. Only `plan.py` and the two modules of choices read these.

# Size up to which dense matrices are the fastest way.
DENSE_SIZE = 1024
# The same for a fit under a blur, or its solve across gaps, which a spectrum serves in less time.
DENSE_BLUR_SIZE = 400
FEW_OBSERVATIONS = 8  # Too few to show a noise that is not stationary.
# The same where each group has its own noise: a matrix for each of many is soon too dear.
GROUPED_DENSE_SIZE = 256
# Size up to which a fit falls back on matrices, for want of structure. It takes seconds there.
LARGEST_DENSE_FIT = 4096
# Size up to which the reduced problem behind a stationary variance is solved exactly.
LARGEST_DENSE_VARIANCE = 2048
# The same on a periodic grid, where draws are quick and only what the edges add is drawn.
LARGEST_DENSE_PERIODIC_VARIANCE = 320
# The same where each signal has its own kernel, and so its own matrices.
LARGEST_DENSE_BANK_VARIANCE = 300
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
# How many times a signal with known ends must outlast its kernel to be solved as a window.
SIGNAL_TO_KERNEL = 4
# Taps up to which the ends of a bank's lines get matrices, and how many times as long a line must
# be. The ends of a full convolution are the harder.
LONGEST_DENSE_END = 104
LINE_TO_END = {"full": 8, "same": 32}
# The side of a gap, in 1-D, 2-D and 3-D, that the border's preconditioner cannot bridge.
WIDE_GAP = (65, 25, 11)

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
# Under a fitted spectrum: the shares from which a mean is surely a level, and up to which it is
# surely an offset. Between them it is a level if the lowest frequencies of a grid of this length
# have this share of the mean power.
PLAIN_LEVEL = 0.03
INVISIBLE_LEVEL = 1e-4
LEVEL_GRID = 256
LOW_POWER = 0.5
LEVEL_CHANCE = 0.25  # That such an offset was a level after all.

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
CHECK_INTERVAL = 4  # Iterations between checks. Each takes a pass, and on a device a wait.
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
LONGEST_UNWATCHED_BATCH = 200  # Steps of a batch that a device may take with no wait after it.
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

FIT_ITERATIONS = 2000
# Of a group's log likelihood: far less than its sampling error.
FIT_TOLERANCE = 1e-3
# A fit gives up once it is behind the best by more than this many of its latest gains.
HOPELESS_GAINS = 30
# Observations for each of their samples that are screened for a noise that is not stationary. What
# so many do not show is too slight to change an estimate.
SCREENED_OBSERVATIONS = 4
# Of its diagonal, added to Fisher's information. A smooth blur leaves it nearly singular.
SCORE_RIDGE = 1e-3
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

# ---- The periodic grid. A triple has a value for 1-D, 2-D and 3-D.

# Samples of border beyond the kernel, in which the two edges of a window part.
BORDER_ROOM = (64, 16, 8)
# Samples across a band up to which Durbin's recursion is cheaper than iterating.
WIDEST_EXACT_BAND = 12_000
WIDEST_BANKED_BAND = 2000  # The same where each line has its own kernel, and so its own recursion.
# A complex line's border is solved in a preconditioner if its squared width is under this many
# times the line's length, and if the spectrum's range leaves that solve definite.
BAND_TO_LINE = 100
BAND_RANGE = 1e9
# Turns over the bands of an image. A third gains under 0.01 dB on photographs.
BORDER_SWEEPS = 2
# An image so small that the border's corner is this share of it takes more turns.
LARGE_CORNER = 0.1
LARGE_CORNER_SWEEPS = 6
# The root mean square residual at which unseen samples have settled, in innovations.
BORDER_TOLERANCE = 2e-3
COMPLEX_BORDER_SHARE = 0.1  # Of that, for the mean of complex data, whose corners settle last.
# The type's precision times the spectrum's range, from which the border is solved in float64.
BORDER_ROUNDING = 0.3
LAG_ROUNDING = 1e-3  # The same for the matrices of its bands.
# A sample's own variance, over the stationary noise's, that counts as none and as a gap.
NEGLIGIBLE_EXTRA = 1e-6
LARGEST_EXTRA = 1e12
# Samples from which the search for a short Wiener filter starts. It doubles from there.
FIRST_FILTER_REACH = (64, 32, 16)
# How many filters long a window must be for a convolution to beat transforms of the whole.
WINDOW_TO_FILTER = 3
# Samples below which transforms of the whole cost less than the search for a short filter.
LEAST_CONVOLVED_WINDOW = 1 << 14
# Taps from which a convolution is no faster than transforms of the whole, however long that is.
LONGEST_FILTER = 1 << 16
# The share of the posterior variance that cutting the filter may add: 0.02 dB.
FILTER_ERROR = 5e-3
NEGLIGIBLE_ROUNDING = 1e-4  # Its variance, over the least power of the noise.
# Conjugate gradients for the unseen samples: of a first solve, and of each that starts from it.
PILOT_ITERATIONS = 200
REFILL_ITERATIONS = 10
REDRAW_ITERATIONS = 20  # For each turn of a fit across gaps.
# Such turns on complex data, and the mean change of the log spectrum at which they stop.
MOST_COMPLEX_FILLS = 30
SETTLED_FILL = 0.02
WINDOW_REWEIGHTINGS = 4  # Gaussian solves under noise that is not Gaussian.
WINDOW_ADMM_ITERATIONS = (20_000, 2000, 2000)  # In 1-D, 2-D and 3-D.
# The data step is exact here, so far lighter penalties are the fastest. They are these shares of
# the usual ones: in general, and for a penalty on differences.
PENALTY_SHARE = 0.1
DIFFERENCE_SHARE = (0.03, 0.5, 0.5)
# The move at which ADMM has settled there, as a share of the signals' spread. Pictures take the
# largest. Lines take a share of the stationary estimate's error, which is less under a penalty on
# differences, whose flat stretches level out slowly.
SETTLED_RANGE = (1e-5, 1e-3)
SETTLED_MOVE = 2e-3
SETTLED_CREEP = 7e-4
ROUNDED_MOVE = 100  # In roundings of the signals. A smaller move calls for float64.
LOOSE_SPLIT = (6, 3, 3)  # The variance that ties the split observation to the blur, in the noise's.
# The same for a complex window, and the share of the usual penalties that is the fastest there.
LOOSE_COMPLEX_SPLIT = 6.0
COMPLEX_PENALTY_SHARE = 0.3
REWEIGHTING_INTERVAL = 5  # ADMM's iterations between new weights.
# A level's square over the signal's variance, from which a step to zero would swamp the signal.
DOMINANT_LEVEL = 9

# ---- Denoisers at a falling noise level

DENOISER_CALLS = 8
# The first and the last level's variance, over that of the stationary estimate's error.
DENOISER_LEVELS = (12.0, 0.3)
# The precision of a denoiser's output as a prior, times its level's variance. On photographs, 0.4
# and 0.9 each lose about half a dB.
DENOISER_TRUST = 0.57
# The same for images with coloured noise, which comes of processing and is not quite stationary.
PROCESSED_TRUST = 0.8
# The growth of the squared residual, over its least, at which a denoiser has overshot.
WORST_MISFIT = 1.2

# ---- Multiplicative steps

LARGEST_PUSH = 0.3  # Of the momentum, in the logarithm of the signal.
LEAST_FACTOR = 0.3  # Of one step, which noise could otherwise make negative.
DARKEST = 8.3e-7  # Relative to the flat start. From lower down, a sample could not come back.
# The weights are filtered anew once this share of the samples' own has changed by so much.
DRIFTED_SHARE = 1e-4
LIGHT_DRIFT = 0.2
LEAST_PULL = 1e-2  # A sample's least weight, relative to the mean.
FAINTEST_START = 0.01  # Of the flat start, in standard deviations of the noise.
NEGATIVE_TAPS = 0.01  # The share of a kernel's peak that passes for noise in its measurement.

# ---- Periodograms

# Samples of a batch, and of one observation, that enter a fit. More would change it by 0.01 dB.
FITTED_SAMPLES = 1 << 21
FITTED_SAMPLES_A_ROW = (1 << 17, 1 << 18, 1 << 19)
# The side of a segment. A signal of up to twice that is one segment.
LONGEST_SEGMENT = (1 << 15, 192, 48)
SHORTEST_SEGMENT = 2048  # In 1-D, however large the batch.
SEGMENT_TO_KERNEL = 4  # Shorter segments would blur the kernel's ripples away.
LEAST_SEGMENTS = 4
# Of observations that have their own kernels, the powers that enter a shared fit, and the fewest
# observations that those come from.
POOLED_POWERS = 1 << 14
LEAST_POOLED_ROWS = 16
# Where systematic sampling starts, in steps. It is irrational, so that no tie can fall on it.
FIRST_MARK = 0.4142135623
# A taper's ramp is this fraction of a segment, but at least so many samples.
SEGMENT_TO_RAMP = 16
LEAST_RAMP = (32, 12, 6)
# Where that keeps less than this share of a segment's detail, the ramp is a short one.
LEAST_TAPERED_SHARE = 0.7
SHORT_RAMP = (24, 8, 4)
# Times the expected leakage into the kernel's notches. Loud edges leak more than the average.
LEAKAGE_ALLOWANCE = 3
# The share of a type's precision, times the data, under which no power is known.
ROUNDING_SHARE = 1e-2
KEPT_ANALYSES = 8  # Kernels and shapes whose origin, operator and layout are kept, about 3 MB each.
LARGEST_KEPT_GRID = 1 << 17  # Samples up to which as many kernels' transforms are kept too.


def variance_draws(error: float) -> int:
    """So many give a standard deviation to this relative standard `error`."""
    return math.ceil(0.5 / error**2)


def gap_fills(missing: float) -> int:
    """Turns of drawing the gaps and refitting. Each leaves about the `missing` share of a bias."""
    return 2 if missing < 0.01 else 6


# ---- Fits of spectra. Levels are natural logarithms of power, and costs are log likelihoods.

# Knots for each e-fold of frequency, and further ones for each turn a sample. A short segment has
# at most one of those for so many of its samples.
KNOTS_AN_E_FOLD = 2
KNOTS_A_TURN = (72, 24, 24)
SAMPLES_A_KNOT = (12, 8, 8)
CELLS_AN_E_FOLD = 1.5  # Of the gain, within half a knot.
LEAST_GAIN = 1e-14  # Relative to the peak. Below it lies the rounding of the kernel's transform.
QUIETEST_FITTED = 1e-10  # The least noise, as a share of the observations' power.
TEMPERING = 0.5  # Real signals are not stationary, so their powers scatter more than Whittle's.
HEAVIEST_CELL = (1000, 200)  # The most that a cell may weigh, in 1-D and in more.
# (scale, strength upward, strength downward) of a bend in the signal's levels, in 1-D and in more.
SIGNAL_BENDS = ((0.15, 3.0, 3.0), (0.03, 3.0, 0.5))
# A faint pull towards slopes of about this power of frequency, for where nothing else sets one.
USUAL_SLOPE = 3.0
SLOPE_STRENGTH = 0.06
NOISE_STEP_SCALE = 0.3
NOISE_STEP_STRENGTH = 1.5
# Where the data cannot tell a weak signal or a weak noise from none, these log priors take the
# largest that they allow. Where nothing tells the two apart, their ratio is that of their shares.
SIGNAL_PULL = 1.0
NOISE_PULL = 0.25
# White noise with less than this share of the power everywhere is tried at a level so much lower.
RULING_NOISE = 0.7
QUIETENING = 4.0
POSSIBLE_NOISE = 0.7  # Of that least power. With it, the band covers 90% even if all is noise.
WHITTLE_TOLERANCE = 0.01
DENSE_SLOPES = (0, 1, 2)  # Of the power laws that a fit by matrices compares.
# How far a recursion's level may freely fall below the smooth fit's, and the weight, beside the
# data's, that holds it from there.
RECURSION_SLACK = 1.0
RECURSION_HOLD = 0.2
FITTING_PRIOR = 1.0  # The range of the levels over a given prior's, within which it needs no hold.
# A fit bears a given prior out if a cell's mean deviance is below this, where chance gives about
# half, and if the signal keeps this share of the prior's power.
FITTING_DEVIANCE = 1.0
FITTING_STRENGTH = 0.5
AUTOREGRESSIVE_ORDERS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24)

# ---- Telling signal from noise. Gains are of power, relative to the kernel's peak.

PASS_BAND = 0.1
STOP_BAND = 0.03
NO_GAIN = 1e-8
SEEN_SHARE = 0.4  # Of the power, from which the signal counts as seen.
LEAST_RIPPLE = 0.6  # The spread of the log gain between two knots that makes a fingerprint.
# What coloured noise must win by, where any noise may be found and where it was asked for.
COLOUR_PRICE = 20.0
ASKED_COLOUR_PRICE = 5.0
# And where the caller ruled it out. It then only keeps the noise out of the signal's spectrum.
DENIED_COLOUR_PRICE = 100.0
NEARLY_WHITE = 30.0  # The range of a fitted noise within which a white one is tried again.
# Decades of signal over white noise, across which those prices fall to this share.
IMPLAUSIBLY_CLEAN = (4.0, 7.0)
CLEAN_PRICE_SHARE = 0.5
# How far a split's log posterior may lie below another's, and the cost of each unit more.
FREE_SHORTFALL = 40.0
SHORTFALL_COST = 0.3
LEAST_COINCIDENCE = 8.0  # The cost that a free noise must save, for a given one to be doubted.
# For each unit by which the signal's level rises as the gain's falls. At the peak a unit counts
# this much, and then once more for each 15 dB of depth, up to so many times.
COINCIDENCE_COST = 10.0
SHALLOW_COINCIDENCE = 0.3
DEEPEST_COINCIDENCE = 5
RIPPLED_COINCIDENCE = 0.3  # What it counts where the kernel has a fingerprint.
# For coloured noise as strong as the signal, and again for each e-fold beyond this ratio.
DROWNING_COST = 15.0
DROWNING_RATIO = 3.0
WEAK_BEND = 10.0  # Times the usual cost of an upward bend, outside the pass band.
LOOSE_HOLD = 10.0  # The cost of a unit of level between the noise and its typical power.
RISE_SCALE = 0.05  # The rise into the stop band that costs one.
# Without a fingerprint, the noise is stiffer than usual above this gain and looser below it.
EVEN_GAIN = 5e-3
STIFFNESS_RANGE = (0.05, 5.0)
DOUBT_SCALE = 15.0  # The lead at which a rejected split keeps odds of 1 to e.
LARGEST_DOUBT = 10.0  # Times the signal's variance. Larger rivals fade from belief.
# The standard error of the signal's slope where noise hides it, in powers of frequency, and the
# e-folds of frequency over which that adds up.
SLOPE_DOUBT = 1.8
FARTHEST_DOUBTED = 0.7
# The magnification of power from which a fit is checked on so many samples at each end, and the
# gain for each sample that a tenfold noise must then bring.
CHECKED_DEPTH = 1e4
CHECKED_SAMPLES = 1024
EDGE_GAIN = 0.05
# An end counts as cut off if a continuing signal misses it by this many innovation variances, and
# a zero one leaves no more than this share of that misfit.
END_SURPRISE = 16.0
END_MISFIT = 0.25
END_MARGIN = 8  # Samples past the kernel's length, over which an estimate may spread a jump.
END_STEP = 0.25  # The least size of the signal just inside, over that of its continuation.
END_ITERATIONS = 60  # Of conjugate gradients, for the signal that starts from zero.
TIGHTEST_END_CG = 1e-6

# ---- Lines and stripes

LINE_NEIGHBOURS = 65  # Frequencies whose median is a line's background.
LINE_ODDS = 7.0  # Chance makes a line in one of e to this many periodograms.
LOWEST_LINE = 6  # In frequencies. Below it, the knots are as close as they are.
LEAST_HUM_PROMINENCE = 100.0  # Over the background. A heartbeat's harmonics stay under it.
LEAST_REST = 0.02  # The share of the frequencies, or of the variance, that makes a signal.
SWOLLEN_TONE = 3.0  # Times the tones in the pass band, that one in the stop band may restore to.
ENVELOPE_SAMPLES = 32
# So many lines may be the harmonics of pulses. The few strongest are tried as hum,
# and one is if the pauses fall to this share of their power without it.
LEAST_COMB = 9
FAINTEST_HARMONIC = 1e-3  # Beside the weakest of those that are tried.
HUM_LINES = 4
STEADY_QUIETING = 0.5
# Such pauses may be as short as this. Over so few samples, tones have a median of 0.45 of the mean.
PAUSE_SAMPLES = 4
PAUSED_MEDIAN = 0.25
PULSED_MEDIAN = 0.4  # An envelope's median over its mean, under which the signal comes and goes.
SMALLEST_STRIPED = 32  # Samples along each axis.
STRIPE_PROMINENCE = 4.0  # Over the frequencies off the axis.

# ---- Groups

GROUP_BANDS = 8  # In which the spectra of two observations are compared.
GROUP_PARAMETERS = 4  # That a fit of its own costs an observation.
GROUP_ODDS = 3.0  # The log odds against chance parting any observation from its like.
# The excess kurtosis of its differences, beyond chance, that parts a signal from smooth ones.
SPIKY_KURTOSIS = 1.0
# The range of the kernels' energies from which their noise may scale with them, and the log
# likelihood for each observation by which that must then beat one level for all.
ALIKE_ENERGIES = 4.0
SCALED_NOISE_LEAD = 2.0
# Such observations are divided by their kernels' sizes to share a fit, if there are more than so
# many. That many are fitted alone, and the shared noise must reach this share of theirs.
CHECKED_ROWS = 7
LEAST_POOLED_NOISE = 0.4
NOISE_CLASS = 2.0  # The range of the variances that are then given one level.
MOST_SHARED_GROUPS = 64  # Observations that are like none of these are fitted alone.

# ---- Outliers, counts and baselines

OUTLIER_SCORE = 6.0  # In standard deviations nearby. Chance gives one in 5e8 samples.
OUTLIER_REACH = (16, 3, 2)  # Samples on each side that count as nearby.
LEAST_OUTLIER_SCALE = 0.02  # Of the model's noise, for data that are mostly free of any.
BLURRED_RIVAL = 1.1  # How much more than a blurred impulse a lone one must explain.
STUCK_PATCH = 4  # Samples on a limit for each click among them, up to which they are no peak.
SCREENINGS = 8  # Turns of flagging and refitting.
FELT_ENERGY = 1e-4  # The share of the noise's that new outliers must have, to call for another.
SATURATION_TURNS = 3  # Before which the fit is too spoiled to tell saturation from a plateau.
# Samples on a limit, also relative to those on the next value, and their largest share. Wider
# regions cannot be filled in, and are better left at the limit.
LEAST_PILE = 4
LARGEST_PILE = 0.02
# In 1-D a larger pile counts too, if under this share of the other samples repeat their neighbour.
RARE_REPEATS = 0.1
LARGEST_NOISY_PILE = 0.25
# The factor about its median within which a noise spectrum may be that of counts. A short, bright
# burst leaves ripples in it.
COUNTS_RIPPLE = 15.0
LEAST_QUIET_BAND = 0.05  # The share of the frequencies that noise must rule, to show its law.
DARK_SHARE = 0.02  # Of the samples, which count as dark.
COUNTS_PRICE = 0.005  # For each independent sample: variances that differ by 15% are not worth it.
BASELINE_SAMPLES = 20_000
BASELINE_DEGREE = (6, 4, 3)  # Of a smooth baseline's polynomial.
BASELINE_SMOOTHING = 0.7  # In widths of the kernel.
BASELINE_ITERATIONS = 100
ONE_SIDED_SKEWNESS = 1.0
ENVELOPE_DISTANCE = 1.5  # In standard deviations of what lies below the envelope.

# ---- Choosing a prior. Risks are in units of the noise that the inverse filter lets through.

EXCERPT_SIDE = (1 << 15, 192, 40)
EXCERPT_TO_KERNEL = (4, 3, 2)  # At least.
# Samples. On fewer, a kernel on the host takes less time than a launch on a device.
LEAST_DEVICE_EXCERPT = 1 << 15
MOST_CONTESTS = 8  # In one batch.
CONTEST_ITERATIONS = (50, 25, 15)  # Of ADMM, which need not settle for this.
# That a sparse or total-variation prior needs over those that do not sharpen. On a line, one that
# leads narrowly gains far more often than it loses.
SHARPENING_LEAD = (0.0, 0.04, 0.04)
# A risk this far below zero, and so many standard errors more, shows that the noise is too high.
# It is then lowered, to no less than this share, and the contest is held again.
LEAST_DEFICIT = 0.1
RISK_ERRORS = 3.0
LEAST_NOISE_SHARE = 0.2
# A residual shows too low a noise only if its estimate follows at most this share of the noise.
MOST_FOLLOWED = 0.5
NOISE_CORRECTIONS = 5
# After this many, only the winners go on. Under fainter noise a short run of ADMM sells them short.
OPEN_CORRECTIONS = 2
# The longest run of a winner, and by how much its risk may exceed the short run's.
JUDGED_ITERATIONS = (800, 400, 240)
LONGER_RUN_RISK = 0.05
PROBE_SIZE = 0.2  # Of the noise. Smaller probes trip on thresholds, and larger ones add noise.
# Probes are averaged until they hold so many samples, up to so many of them.
PROBED_SAMPLES = 1 << 14
MOST_PROBES = 4
# The inverse filter is Wiener's for this share of the noise, so that it sees a little further.
JUDGED_NOISE = 0.1
JUDGED_BANDS = 16  # In which an estimate's spectrum is compared with the signal's.
SPECTRUM_MARGIN = 3.0  # By which the fitted power may be too low, where noise hides it.
LEAKING_NOISE = 100.0  # The peak of a noise's spectrum over its median.
STATIONARY_LEAD = 0.002  # That another prior must have.
# Of multiplicative steps. They also restore detail that the filter cannot see, and unlike spikes
# they do so without overshooting. It is for a filter that sees nothing.
POSITIVE_LEAD = 0.04
HOPELESS_RISK = 0.06  # Behind the best, from which a prior's other settings are not tried.
STEP_PRICE = 0.006  # For each longer run of multiplicative steps, under a filter that sees all.
LIGHTNESS_PRICE = 0.03  # For each step below the usual sparse weight, if the filter sees nothing.
PATIENCE = 3  # Runs of multiplicative steps past the best.
# An excess kurtosis that passes for Gaussian: this, and so many standard errors, up to a limit.
LEAST_KURTOSIS = 0.15
KURTOSIS_ERRORS = 4
LARGEST_KURTOSIS = 3.0
# Local means for the uncertainty reach over this share of the period of the mean seen frequency.
UNCERTAINTY_WIDTH = 0.15
# Of the signal in a quiet place, relative to its mean, in 1-D and in more. Detail may hide there,
# and in pictures fine texture often does.
LEAST_STRENGTH = (0.25, 0.6)
