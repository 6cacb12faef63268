"""Descriptive statistics, tests and resampling."""

import numpy as np

from everyday.samples import case, floats, integers


@case(lambda: (floats(10000, 100), floats(10000, seed=1, low=0.1, high=1)))
def weighted_correlation(x, weights):
    centred = x - np.average(x, axis=0, weights=weights)
    cov = (centred.T * weights) @ centred / weights.sum()
    sd = np.sqrt(np.diag(cov))
    return cov / np.outer(sd, sd)


@case(lambda: (floats(2000, low=0, high=10), integers(2000, 1000, 2000, seed=1), 0.95))
def bootstrap_interval(data, resamples, level):
    means = data[resamples].mean(axis=1)
    tail = 100 * (1 - level) / 2
    return np.percentile(means, [tail, 100 - tail])


@case(lambda: (floats(800000), integers(500, 800000, seed=1), 500))
def group_standardize(values, groups, count):
    n = np.bincount(groups, minlength=count)
    mean = np.bincount(groups, weights=values, minlength=count) / n
    residual = values - mean[groups]
    variance = np.bincount(groups, weights=residual**2, minlength=count) / (n - 1)
    return residual / np.sqrt(variance)[groups]


@case(lambda: (floats(4000), np.linspace(-4, 4, 400)))
def kernel_density(sample, grid):
    bandwidth = 1.06 * np.std(sample, ddof=1) * len(sample) ** -0.2
    z = np.subtract.outer(grid, sample) / bandwidth
    return np.exp(-0.5 * z**2).mean(axis=1) / (bandwidth * np.sqrt(2 * np.pi))


@case(lambda: (floats(5000, 50),))
def spearman_matrix(x):
    ranks = np.empty_like(x)
    for j in range(x.shape[1]):
        ranks[np.argsort(x[:, j]), j] = np.arange(1, len(x) + 1)
    return np.corrcoef(ranks, rowvar=False)


@case(lambda: (np.where(floats(10000, 60, seed=1) > 1.5, np.nan, floats(10000, 60)),))
def impute_and_scale(table):
    table = np.array(table, dtype=float)
    means = np.nanmean(table, axis=0)
    rows, cols = np.where(np.isnan(table))
    table[rows, cols] = means[cols]
    table -= means
    table /= table.std(axis=0)
    return table


@case(lambda: (floats(80000), floats(60000, seed=1) + 0.1))
def ks_statistic(a, b):
    a, b = np.sort(a), np.sort(b)
    pooled = np.concatenate([a, b])
    cdf_a = np.searchsorted(a, pooled, side="right") / a.size
    cdf_b = np.searchsorted(b, pooled, side="right") / b.size
    return np.max(np.abs(cdf_a - cdf_b))


@case(lambda: (floats(200000, low=0, high=1) ** 3,))
def benjamini_hochberg(p):
    n = len(p)
    order = np.argsort(p)
    scaled = p[order] * n / np.arange(1, n + 1)
    adjusted = np.empty(n)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return np.minimum(adjusted, 1.0)


@case(lambda: (0.01 * floats(2500, 200), 0.94))
def ewma_volatility(returns, decay):
    variance = np.zeros_like(returns)
    variance[0] = returns[:20].var(axis=0)
    for t in range(1, len(returns)):
        variance[t] = decay * variance[t - 1] + (1 - decay) * returns[t - 1] ** 2
    return np.sqrt(252 * variance)


@case(lambda: (floats(300000), floats(300000) + floats(300000, seed=1), 32))
def mutual_information(x, y, bins):
    joint, _, _ = np.histogram2d(x, y, bins=bins)
    joint /= joint.sum()
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=0, keepdims=True)
    nonzero = joint > 0
    return np.sum(joint[nonzero] * np.log(joint[nonzero] / independent[nonzero]))
