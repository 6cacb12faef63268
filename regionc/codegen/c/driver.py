"""The part of a file that is the same for every plan: the types of its tables, and the loop that runs them."""

TYPES = """\
/* A byte of some static memory, or else of the argument with that number, or of what is the running thread's own. */
struct place {
    const void *memory;
    int argument;
    int64_t offset;
};
enum { OWN_FLAG = -2, OWN_SCRATCH = -1 };

/* A kernel does any range of its units. Those are spread evenly over some of the chunks of the task's phase. */
struct task {
    void (*kernel)(uint8_t *const *p, const int64_t *settings, int64_t begin, int64_t end);
    int64_t units, first_chunk, chunks;
    int pointers;
    const struct place *places;
    const int64_t *settings;
};

/* Its chunks may run at once. If it needs good indices, it changes an input, and does not start after a bad one. */
struct phase {
    int64_t first_task, tasks, chunks;
    bool needs_good_indices;
};
"""

THREADS = """\
/* With OpenMP, a plan that has scratch has it for this many threads, and takes no more. */
#ifndef _OPENMP
#undef REGIONC_THREADS
#define REGIONC_THREADS 1
#elif !defined(REGIONC_THREADS)
#define REGIONC_THREADS 16
#endif
"""

LOOP = """\
/* It gives 1 if an index was out of range. */
static int do_chunk(const struct phase *phase, int64_t chunk, uint8_t *const *arguments, uint8_t *own_scratch) {
    int64_t flag = 0;
    for (int64_t t = 0; t < phase->tasks; t++) {
        const struct task *task = &tasks[phase->first_task + t];
        const int64_t part = chunk - task->first_chunk;
        if (part < 0 || part >= task->chunks) continue;
        const int64_t begin = part * task->units / task->chunks, end = (part + 1) * task->units / task->chunks;
        if (begin == end) continue;
        uint8_t *p[MOST_POINTERS];
        for (int k = 0; k < task->pointers; k++) {
            const struct place *place = &task->places[k];
            if (place->memory) p[k] = (uint8_t *)place->memory;
            else if (place->argument == OWN_FLAG) p[k] = (uint8_t *)&flag;
            else if (place->argument == OWN_SCRATCH) p[k] = own_scratch;
            else p[k] = arguments[place->argument];
            p[k] += place->offset;
        }
        task->kernel(p, task->settings, begin, end);
    }
    return flag != 0;
}

static int do_phase(const struct phase *phase, uint8_t *const *arguments) {
    int failed = 0;
#ifdef _OPENMP
    if (phase->chunks >= 4) {
        int threads = omp_get_max_threads();
        if (scratch_of(0) && threads > REGIONC_THREADS) threads = REGIONC_THREADS;
#pragma omp parallel for num_threads(threads) schedule(static) reduction(| : failed)
        for (int64_t chunk = 0; chunk < phase->chunks; chunk++)
            failed |= do_chunk(phase, chunk, arguments, scratch_of(omp_get_thread_num()));
        return failed;
    }
#endif
    for (int64_t chunk = 0; chunk < phase->chunks; chunk++) failed |= do_chunk(phase, chunk, arguments, scratch_of(0));
    return failed;
}

static int do_phases(uint8_t *const *arguments) {
    int failed = 0;
    for (size_t k = 0; k < sizeof phases / sizeof *phases; k++) {
        if (failed && phases[k].needs_good_indices) break;
        failed |= do_phase(&phases[k], arguments);
    }
    return failed;
}
"""
