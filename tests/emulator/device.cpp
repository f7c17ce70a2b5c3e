// Runs a grid of threads on one host thread.
#include "device.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <vector>

Dim3 threadIdx, blockIdx, gridDim;

namespace emulator {
namespace {

enum State { READY, AT_WARP, AT_BLOCK, DONE };

struct Copy {
    void* to;
    const void* from;
    size_t bytes, group;
};

struct Thread {
    jmp_buf resume;
    bool started;
    State state;
    std::vector<Copy> copies;
    size_t groups;
    unsigned exchanges;
};

constexpr size_t STACK_BYTES = 64 << 10, GUARD_BYTES = 1 << 20;
Thread threads[1024];
// Two sets, since a lane may reach the next exchange while others still read the last.
Slot slots[2][32];
jmp_buf scheduler;
const Kernel* running;
void** running_arguments;
char* shared;

void pause(State state) {
    Thread& thread = threads[threadIdx.x];
    thread.state = state;
    if (!_setjmp(thread.resume)) _longjmp(scheduler, 1);
}

void thread_main() {
    for (;;) {
        running->run(running_arguments);
        pause(DONE);
    }
}

// swapcontext makes a system call each time, so it only starts a thread.
void resume(unsigned index) {
    threadIdx = {index, 0, 0};
    Thread& thread = threads[index];
    if (_setjmp(scheduler)) return;
    if (thread.started) _longjmp(thread.resume, 1);
    thread.started = true;
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {new char[STACK_BYTES], 0, STACK_BYTES};
    makecontext(&context, thread_main, 0);
    setcontext(&context);
}

// Returns whether any lane now waits at the block's barrier.
bool run_warp(unsigned first) {
    for (;;) {
        unsigned count[4] = {};
        for (unsigned index = first; index < first + 32; index++) {
            if (threads[index].state != DONE) resume(index);
            count[threads[index].state]++;
        }
        if (count[AT_WARP] == 0) return count[AT_BLOCK] > 0;
        if (count[AT_WARP] < 32) fail("only some lanes reached a warp-wide instruction");
    }
}

size_t whole_pages(size_t bytes) { return (bytes + getpagesize() - 1) / getpagesize() * getpagesize(); }
size_t aligned(size_t bytes) { return (bytes + 15) / 16 * 16; }

}  // namespace

void fail(const char* why) {
    fprintf(stderr, "emulator: %s in %s\n", why, running ? running->name : "a library call");
    _exit(70);
}

char* allocate(size_t bytes) {
    const size_t size = whole_pages(bytes);
    char* start = (char*)mmap(nullptr, size + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED || mprotect(start + GUARD_BYTES, size, PROT_READ | PROT_WRITE)) fail("no host memory");
    char* memory = start + GUARD_BYTES + size - aligned(bytes);
    memset(memory, 0xff, bytes < (8 << 20) ? bytes : 8 << 20);
    return memory;
}

void release(char* memory, size_t bytes) {
    munmap(memory + aligned(bytes) - whole_pages(bytes) - GUARD_BYTES, whole_pages(bytes) + 2 * GUARD_BYTES);
}

void run_grid(const Kernel& kernel, Dim3 grid, unsigned count, size_t shared_bytes, void** arguments) {
    // The sanitizers that check alignment and array bounds trap.
    for (int trap : {SIGSEGV, SIGILL, SIGTRAP}) signal(trap, [](int) { fail("an access out of bounds or misaligned"); });
    running = &kernel, running_arguments = arguments, gridDim = grid;
    shared = allocate(shared_bytes);
    for (unsigned block = 0; block < grid.x * grid.y; block++) {
        blockIdx = {block % grid.x, block / grid.x, 0};
        memset(shared, 0xff, shared_bytes);
        for (unsigned index = 0; index < count; index++) {
            threads[index].state = READY, threads[index].exchanges = 0;
            threads[index].copies.clear();
        }
        for (bool waiting = true; waiting;) {
            waiting = false;
            for (unsigned first = 0; first < count; first += 32) waiting |= run_warp(first);
        }
    }
    release(shared, shared_bytes);
    running = nullptr;
}

const Slot* exchange(const Slot& own) {
    Slot* set = slots[threads[threadIdx.x].exchanges++ % 2];
    set[threadIdx.x % 32] = own;
    pause(AT_WARP);
    return set;
}

void block_barrier() { pause(AT_BLOCK); }
char* shared_memory() { return shared; }

void queue_copy(void* to, const void* from, size_t bytes) {
    if (((size_t)to | (size_t)from) % bytes) fail("a misaligned copy");
    threads[threadIdx.x].copies.push_back({to, from, bytes, threads[threadIdx.x].groups});
}

void commit_copies() { threads[threadIdx.x].groups++; }

void wait_for_copies(size_t pending) {
    Thread& thread = threads[threadIdx.x];
    auto copy = thread.copies.begin();
    for (; copy != thread.copies.end() && copy->group + pending < thread.groups; ++copy) {
        copy->from ? memcpy(copy->to, copy->from, copy->bytes) : memset(copy->to, 0, copy->bytes);
    }
    thread.copies.erase(thread.copies.begin(), copy);
}

}  // namespace emulator
