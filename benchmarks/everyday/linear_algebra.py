"""Factorizations and solvers."""

import numpy as np

from everyday.samples import case, floats


def positive_definite(n):
    a = floats(n, n)
    return a @ a.T / n + np.eye(n)


@case(lambda: (positive_definite(700), floats(700, seed=1), 25))
def conjugate_gradient(a, b, iterations):
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    rs = r @ r
    for _ in range(iterations):
        ap = a @ p
        alpha = rs / (p @ ap)
        x += alpha * p
        r -= alpha * ap
        rs, previous = r @ r, rs
        p = r + rs / previous * p
    return x


@case(lambda: (positive_definite(400),))
def cholesky_columns(a):
    lower = np.zeros_like(a)
    for j in range(len(a)):
        lower[j, j] = np.sqrt(a[j, j] - np.dot(lower[j, :j], lower[j, :j]))
        lower[j + 1 :, j] = (a[j + 1 :, j] - lower[j + 1 :, :j] @ lower[j, :j]) / lower[j, j]
    return lower


@case(lambda: (floats(800, 100),))
def gram_schmidt(a):
    q = np.array(a, dtype=float)
    n = q.shape[1]
    r = np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.linalg.norm(q[:, k])
        q[:, k] /= r[k, k]
        r[k, k + 1 :] = q[:, k] @ q[:, k + 1 :]
        q[:, k + 1 :] -= np.outer(q[:, k], r[k, k + 1 :])
    return q, r


@case(lambda: (floats(499, low=-1, high=0), floats(500, seed=1, low=3, high=4), floats(500, 800, seed=2)))
def thomas_solve(off, diagonal, rhs):
    d, x = diagonal.copy(), rhs.copy()
    for i in range(1, len(d)):
        m = off[i - 1] / d[i - 1]
        d[i] -= m * off[i - 1]
        x[i] -= m * x[i - 1]
    x[-1] /= d[-1]
    for i in range(len(d) - 2, -1, -1):
        x[i] = (x[i] - off[i] * x[i + 1]) / d[i]
    return x


@case(lambda: (floats(800, 800, low=0, high=1), 0.85, 30))
def page_rank(links, damping, iterations):
    n = links.shape[0]
    transition = links / links.sum(axis=1, keepdims=True)
    rank = np.ones(n) / n
    for _ in range(iterations):
        rank = (1 - damping) / n + damping * rank @ transition
    return rank


@case(lambda: (floats(6000, 200), floats(6000, 4, seed=1), 1.0))
def ridge_solve(x, y, penalty):
    gram = x.T @ x
    gram[np.diag_indices_from(gram)] += penalty
    return np.linalg.solve(gram, x.T @ y)


@case(lambda: (floats(100000, 3), floats(100000, 3)[:, [1, 2, 0]] + 0.1 * floats(100000, 3, seed=1)))
def kabsch_align(p, q):
    p0, q0 = p - p.mean(axis=0), q - q.mean(axis=0)
    u, _, vt = np.linalg.svd(p0.T @ q0)
    if np.linalg.det(u @ vt) < 0:
        u[:, -1] *= -1
    rotation = u @ vt
    return rotation, np.sqrt(np.mean(np.sum((p0 @ rotation - q0) ** 2, axis=1)))


@case(lambda: (floats(220, 220) / 15, 4, 10))
def matrix_exponential(a, squarings, terms):
    scaled = a / 2**squarings
    term = np.eye(len(a))
    result = np.eye(len(a))
    for k in range(1, terms + 1):
        term = term @ scaled / k
        result += term
    return np.linalg.matrix_power(result, 2**squarings)


@case(lambda: (floats(100000, 4),))
def quaternions_to_matrices(q):
    w, x, y, z = (q / np.linalg.norm(q, axis=1, keepdims=True)).T
    r = np.empty((len(q), 3, 3))
    r[:, 0, 0] = 1 - 2 * (y * y + z * z)
    r[:, 0, 1] = 2 * (x * y - z * w)
    r[:, 0, 2] = 2 * (x * z + y * w)
    r[:, 1, 0] = 2 * (x * y + z * w)
    r[:, 1, 1] = 1 - 2 * (x * x + z * z)
    r[:, 1, 2] = 2 * (y * z - x * w)
    r[:, 2] = np.cross(r[:, 0], r[:, 1])
    return r


@case(lambda: (floats(200, 200, low=1, high=100),))
def floyd_warshall(weights):
    dist = weights.copy()
    np.fill_diagonal(dist, 0)
    for k in range(len(dist)):
        np.minimum(dist, dist[:, k, None] + dist[None, k, :], out=dist)
    return dist
