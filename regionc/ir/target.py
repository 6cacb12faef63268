"""What the passes and code generation know of a machine."""

import attrs


@attrs.frozen
class Vectors:
    """A machine's vector registers."""

    move_bytes: int
    """The widest load or store."""
    permute_bytes: tuple[int, int, int, int]
    """The widest vector that can be shuffled freely and cheaply, for elements of 1, 2, 4 and 8 bytes."""
    streams: bool = False
    """Whether it has stores that pass the cache by, and gains from them."""
    accumulators: int = 4
    """Independent vectors that a reduction keeps going, to hide the latency of its operation."""
    registers: int = 16

    def move_lanes(self, itemsize: int) -> int:
        return max(1, self.move_bytes // itemsize)

    def permute_lanes(self, itemsize: int) -> int:
        return max(1, self.permute_bytes[itemsize.bit_length() - 1] // itemsize)


@attrs.frozen
class Caches:
    """In bytes. `l1` and `l2` are one core's data caches, and `l3` is what a core can use of the shared one."""

    l1: int = 32 << 10
    l2: int = 1 << 20
    l3: int = 32 << 20
    line: int = 64


@attrs.frozen
class Costs:
    """The time that some things take, counted in simple operations on one element."""

    transcendental: int = 24
    division: int = 4
    gather: int = 16
    """Fetching an element from a place that has nothing to do with its neighbours'."""
    store: int = 48
    cached_store: int = 12
    """Storing an element and reading it back: through memory, and within the second-level cache."""
    step: int = 50_000
    """Starting a step, and waiting for its last thread."""
    hidden: int = 8
    """What hides behind an element's memory traffic."""
    task: int = 1 << 16
    """The least work that is worth handing to another thread."""
    kernel: int = 150_000_000
    kernel_term: int = 10_000_000
    """Compiling a nest, and what each of its terms adds."""
    free_compilation: int = 4_000_000_000
    """So much compiling for one tensor is not worth a second pass over it."""
    runs: int = 100
    """How many runs share the rest."""
    most_compilation: int = 20_000_000_000
    """Once a plan's kernels have taken this long, another is specialised only if a single run repays it."""
    cycle: int = 16
    """One of `Cycles`."""
    per_microsecond: int = 50_000


@attrs.frozen
class Cycles:
    """Roughly what the parts of a vector kernel take, which decides the axis that its lanes run along."""

    term: float = 1 / 2
    """One operation on a vector."""
    contiguous: float = 1
    """Loading or storing a vector of neighbours."""
    shuffled: float = 2
    skipped: float = 1 / 4
    """Picking a vector out of nearby ones, and what each element of its stride adds."""
    transposed: float = 5
    """A vector's share of a tile's transpose."""
    strided_lane: float = 1
    near_lane: float = 1 / 3
    gathered_lane: float = 2
    """Fetching one lane: at a wide stride, by an index near its neighbours', and by any index."""
    scattered_lane: float = 4
    """The last, if the lanes are not neighbours in the result either."""
    across_lanes: float = 12
    """Reducing a vector to one number."""
    load: float = 1 / 2
    exposed_load: float = 1 / 16
    """A load in a contraction's inner loop, and how much of it the arithmetic does not hide."""
    cached_byte: float = 1 / 32
    """Fetching a byte from the second-level cache."""
    latency: float = 4
    """From one multiply-add to the next on the same sum."""
    repacked: float = 12
    """A vector's share of a pass that lays a tensor out anew."""


@attrs.frozen(cache_hash=True)
class Target:
    """A machine. Every threshold that depends on one is derived here."""

    vectors: Vectors
    caches: Caches = Caches()
    threads: int = 8
    costs: Costs = Costs()
    cycles: Cycles = Cycles()

    @property
    def tile_bytes(self) -> int:
        """What one thread works on at a time: well within its second-level cache."""
        return self.caches.l2 // 8

    @property
    def max_streamed_bytes(self) -> int:
        """Of a block that is put together in scratch. A transpose needs 128 KiB, even if that is more than a tile."""
        return max(self.tile_bytes, min(self.caches.l2 // 4, 128 << 10))

    @property
    def max_tile_bytes(self) -> int:
        return self.caches.l3 // 4

    @property
    def max_contraction_tile_bytes(self) -> int:
        """The rest of the second-level cache is for the operands."""
        return self.caches.l2 // 2

    @property
    def block_bytes(self) -> int:
        """What a kernel writes in one unit of work: the first-level cache holds that and its several reads."""
        return self.caches.l1 // 8

    @property
    def prefetch_from(self) -> int:
        """Work on fewer bytes than this is likely to find them in the cache."""
        return self.caches.l2

    @property
    def stream_from(self) -> int:
        """A step that reads and writes this many bytes overflows the cache, so its result may as well pass it by."""
        return self.caches.l3 * 7 // 8


REFERENCE = Target(Vectors(64, (64, 64, 64, 64), streams=True, registers=32))
"""What every pass plans for, so that a graph has the same plan on every machine."""
