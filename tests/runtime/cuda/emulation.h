// What generated CUDA source needs to run on a processor. Each thread is a fibre that runs from one barrier to the
// next, alone, so a missing barrier gives a wrong result.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(n) __attribute__((aligned(n)))

static struct { unsigned x; } blockIdx, threadIdx;

static inline float f16_to_f32(uint16_t x) { _Float16 h; memcpy(&h, &x, 2); return h; }
static inline uint16_t f32_to_f16(float x) { _Float16 h = x; uint16_t y; memcpy(&y, &h, 2); return y; }

enum { MAX_THREADS = 1024, STACK = 1 << 16 };
static ucontext_t scheduler, fibres[MAX_THREADS];
static unsigned finished;
static void (*current)(const void *);
static const void *arguments;

static inline void __syncthreads() { swapcontext(&fibres[threadIdx.x], &scheduler); }
static void run_fibre() { current(arguments); finished++; }

// Gives 1 if only some threads of a block reach a barrier.
static int launch(void (*kernel)(const void *), const void *slots, unsigned blocks, unsigned threads, bool waits) {
    char *stacks = (char *)malloc(waits ? (size_t)threads * STACK : 1);
    current = kernel, arguments = slots, finished = threads;
    for (unsigned block = 0; block < blocks && finished == threads; block++) {
        blockIdx.x = blocks - 1 - block;
        finished = 0;
        for (unsigned k = 0; waits && k < threads; k++) {
            getcontext(&fibres[k]);
            fibres[k].uc_stack.ss_sp = stacks + (size_t)k * STACK;
            fibres[k].uc_stack.ss_size = STACK;
            fibres[k].uc_link = &scheduler;
            makecontext(&fibres[k], run_fibre, 0);
        }
        while (!finished) {
            for (unsigned k = 0; k < threads; k++) {
                threadIdx.x = block % 2 ? k : threads - 1 - k;
                if (waits) swapcontext(&scheduler, &fibres[threadIdx.x]); else run_fibre();
            }
        }
    }
    free(stacks);
    return finished != threads;
}
