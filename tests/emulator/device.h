// An emulated CUDA device for the tests. It stands in for libcuda, libnvrtc and libcublas, so the
// real binary runs its real launch code, and the kernels are compiled for the host.
#pragma once
#include <stddef.h>

struct Dim3 {
    unsigned x, y, z;
};

extern Dim3 threadIdx, blockIdx, gridDim;

namespace emulator {

// What the KERNEL macro exports under the kernel's name.
struct Kernel {
    const char* name;
    unsigned most_threads;
    // Ends with 0.
    const size_t* argument_sizes;
    void (*run)(void** arguments);
};

// Threads are coroutines. A warp runs until the block's next barrier before the next warp starts,
// so a missing barrier gives a wrong result.
void run_grid(const Kernel& kernel, Dim3 grid, unsigned threads, size_t shared_bytes, void** arguments);

// Memory that ends at an unreadable page and starts as NaNs.
char* allocate(size_t bytes);
void release(char* memory, size_t bytes);

[[noreturn]] void fail(const char* why);

// E4M3
inline float widen_fp8(unsigned char byte) {
    const int exponent = byte >> 3 & 15, fraction = byte & 7;
    if ((byte & 127) == 127) return __builtin_nanf("");
    const float size = exponent ? ((8 + fraction) << exponent) / 1024.0f : fraction / 512.0f;
    return byte >> 7 ? -size : size;
}

// For the kernels.

struct Slot {
    unsigned words[6];
};

// Waits for all 32 lanes, and gives what each of them brought.
const Slot* exchange(const Slot& own);
void block_barrier();
char* shared_memory();

// A copy happens only when it is waited for.
void queue_copy(void* to, const void* from, size_t bytes);
void commit_copies();
void wait_for_copies(size_t pending);

}  // namespace emulator
