"""Everything that is learned, with its prior. None of it has a unit or depends on a skill's name.

quality  = (mean score - WEAKEST * (mean score - lowest score))
           * (1 + PER_LINK * links + PER_PAIR * pairs + each PAIR + PER_SWITCH * switch loss + ...)
cost     = for each worker: quote * exp(COST) * (FLAT + (1 - FLAT) * its share of the work)
duration = for each step: quoted time * exp(TIME) * share ** EXPONENT
latency  = the critical path * (1 + OVERHEAD * coordination loss)
"""

from dsh_sidecar.sage.tallies import Noise, Quantity

# One for each agent and skill. Their priors come from pooling: `sd` is only that of an agent's effect.
SCORE = Quantity("score", mean=0.0, sd=0.08, drift=0.0015)
COST = Quantity("cost", mean=0.0, sd=0.25, drift=0.004)
TIME = Quantity("time", mean=0.0, sd=0.25, drift=0.004)

WEAKEST = Quantity("weakest", mean=0.25, sd=0.15, drift=0.003, low=0.0, high=1.0)
PER_LINK = Quantity("perLink", mean=-0.02, sd=0.03, drift=0.001)
PER_PAIR = Quantity("perPair", mean=0.0, sd=0.015, drift=0.0005)
PER_SWITCH = Quantity("perSwitch", mean=-0.7, sd=0.4, drift=0.005, high=0.0)
# The same for every plan of a task. It keeps long tasks' failures from being blamed on teams.
PER_LOG_STEPS = Quantity("perLogSteps", mean=0.0, sd=0.02, drift=0.0005)
PAIR = Quantity("pair", mean=0.0, sd=0.03, drift=0.001)

FLAT = Quantity("flat", mean=0.6, sd=0.3, drift=0.004, low=0.0, high=1.0)
# The share of its price that the incumbent charges for leading a team in which it owns no step.
LEADING = Quantity("leading", mean=0.5, sd=0.4, drift=0.004, low=0.0, high=1.0)
EXPONENT = Quantity("exponent", mean=1.0, sd=0.15, drift=0.002, low=0.2, high=1.2)
OVERHEAD = Quantity("overhead", mean=1.0, sd=0.4, drift=0.005, low=0.0, high=10.0)

SCORE_NOISE = Noise("scoreNoise", first_guess=0.15**2, least=0.04**2)
QUALITY_NOISE = Noise("qualityNoise", first_guess=0.1**2, least=0.02**2)
COST_NOISE = Noise("costNoise", first_guess=0.25**2, least=0.02**2)
TIME_NOISE = Noise("timeNoise", first_guess=0.25**2, least=0.02**2)
# The variance of one pass or fail at the rates that matter, around 0.7.
VERDICT_NOISE = 0.2

# How far an agent may be from its card in one skill: at first, and once it has been seen to change.
OWN_SCORE_SD = 0.08
SHIFTED_SCORE_SD = 0.25
# However badly a team works together, it keeps this share of its steps' quality.
LEAST_TEAM_FACTOR = 0.1
