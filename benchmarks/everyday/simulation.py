"""Time stepping of fields and particles."""

import numpy as np

from everyday.samples import case, floats, integers


@case(lambda: (floats(300, 300, low=0, high=100), 0.2, 40))
def heat_plate(u, alpha, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += alpha * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        u[0, :] = 100.0
        u[-1, :] = u[-2, :]
    return u


def gravity(pos, mass, softening):
    delta = pos[np.newaxis] - pos[:, np.newaxis]
    inverse = (np.sum(delta**2, axis=2) + softening**2) ** -1.5
    np.fill_diagonal(inverse, 0)
    return np.einsum("ijk,ij,j->ik", delta, inverse, mass)


@case(lambda: (floats(250, 3), floats(250, 3, seed=1), floats(250, seed=2, low=0.001, high=0.01), 0.01, 5))
def nbody_leapfrog(pos, vel, mass, dt, steps):
    acc = gravity(pos, mass, 0.1)
    for _ in range(steps):
        vel += 0.5 * dt * acc
        pos += dt * vel
        acc = gravity(pos, mass, 0.1)
        vel += 0.5 * dt * acc


def laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


@case(lambda: (floats(200, 200, low=0.5, high=1), floats(200, 200, seed=1, low=0, high=0.3), 0.035, 0.06, 30))
def gray_scott(u, v, feed, kill, steps):
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + feed * (1 - u)
        v += 0.08 * laplacian(v) + reaction - (feed + kill) * v
    return u, v


@case(lambda: (integers(2, 512, 512, dtype="uint8"), 25))
def game_of_life(board, generations):
    for _ in range(generations):
        p = np.pad(board, 1, mode="wrap")
        n = p[:-2, :-2] + p[:-2, 1:-1] + p[:-2, 2:] + p[1:-1, :-2] + p[1:-1, 2:] + p[2:, :-2] + p[2:, 1:-1] + p[2:, 2:]
        board = ((n == 3) | ((board == 1) & (n == 2))).astype(np.uint8)
    return board


@case(lambda: (floats(5000, 3), 0.005, 50))
def lorenz_ensemble(state, dt, steps):
    def rhs(s):
        x, y, z = s.T
        return np.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=1)

    for _ in range(steps):
        k1 = rhs(state)
        k2 = rhs(state + dt / 2 * k1)
        k3 = rhs(state + dt / 2 * k2)
        k4 = rhs(state + dt * k3)
        state = state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return state


@case(lambda: (floats(100, 10000), 100.0, 105.0, 0.03, 0.2, 1.0))
def asian_option(normals, spot, strike, rate, vol, maturity):
    steps, count = normals.shape
    dt = maturity / steps
    paths = np.empty((steps + 1, count))
    paths[0] = spot
    for t in range(steps):
        paths[t + 1] = paths[t] * np.exp((rate - vol**2 / 2) * dt + vol * np.sqrt(dt) * normals[t])
    payoff = np.exp(-rate * maturity) * np.maximum(paths[1:].mean(axis=0) - strike, 0)
    return payoff.mean(), payoff.std(ddof=1) / np.sqrt(count)


@case(lambda: (floats(300000, low=0, high=1), floats(300000, seed=1, low=0.5, high=1.5), 512))
def deposit_charge(x, charge, cells):
    scaled = x * cells
    left = np.floor(scaled).astype(np.intp)
    fraction = scaled - left
    rho = np.zeros(cells)
    np.add.at(rho, left % cells, charge * (1 - fraction))
    np.add.at(rho, (left + 1) % cells, charge * fraction)
    return rho * cells


@case(lambda: (floats(4000, low=1, high=4), 600))
def fdtd_line(permittivity, steps):
    ez = np.zeros(len(permittivity))
    hy = np.zeros(len(permittivity) - 1)
    for t in range(steps):
        hy += 0.5 * (ez[1:] - ez[:-1])
        ez[1:-1] += 0.5 * (hy[1:] - hy[:-1]) / permittivity[1:-1]
        ez[len(ez) // 2] += np.exp(-(((t - 40) / 12) ** 2))
    return ez, hy


@case(lambda: (floats(50000, 2, low=0, high=1), floats(50000, 2, seed=1), 0.01, 25))
def bounce_particles(pos, vel, dt, steps):
    for _ in range(steps):
        vel[:, 1] -= 9.81 * dt
        pos += vel * dt
        outside = (pos < 0) | (pos > 1)
        vel[outside] *= -0.9
        np.clip(pos, 0, 1, out=pos)


@case(lambda: (np.exp(-(np.linspace(-10, 10, 4096) ** 2)) + 0j, np.linspace(-10, 10, 4096) ** 2 / 2, 0.005, 0.01, 80))
def split_step(psi, potential, dx, dt, steps):
    k = 2 * np.pi * np.fft.fftfreq(psi.size, dx)
    kick = np.exp(-0.5j * dt * potential)
    drift = np.exp(-0.5j * dt * k**2)
    for _ in range(steps):
        psi = kick * np.fft.ifft(drift * np.fft.fft(kick * psi))
    return np.abs(psi) ** 2
