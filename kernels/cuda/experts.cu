// Routes rows to experts and back, with no word from the host, so that a graph can hold it all.
// A row has `active` choices, each an expert and its share.
#include "layer.cuh"

constexpr int THREADS = 256, MOST_EXPERTS = 1024;

// One warp for each row. An expert is chosen if fewer than `active` beat it, and their number is its place.
// A NaN counts as the lowest logit, and reaches the shares through the total. Grid: rows.
KERNEL(choose_experts, 32, 1, u32* chosen, float* shares, const float* logits, int stride, int count, int active,
       int renormalised) {
    __shared__ float ranked[MOST_EXPERTS];
    let_next_kernel_start();
    wait_for_inputs();
    logits += (u64)blockIdx.x * stride, chosen += blockIdx.x * active, shares += blockIdx.x * active;
    float top = minus_infinity(), total = 0.0f;
    for (int expert = threadIdx.x; expert < count; expert += 32) {
        ranked[expert] = fmaxf(logits[expert], minus_infinity());
        top = fmaxf(top, ranked[expert]);
    }
    top = max_over<32>(top);
    __syncthreads();
    for (int expert = threadIdx.x; expert < count; expert += 32) {
        const float own = ranked[expert], weight = fast_exp2((logits[expert] - top) * LOG2_E);
        int place = 0;
        for (int other = 0; other < count; other++) place += ranked[other] > own || (ranked[other] == own && other < expert);
        if (place < active) chosen[place] = expert, shares[place] = weight;
        total += place < active || !renormalised ? weight : 0.0f * weight;
    }
    total = sum_over<32>(total);
    __syncthreads();
    for (int place = threadIdx.x; place < active; place += 32) shares[place] /= total;
}

// Gives each choice a slot in a tile of its expert. Which one changes no result. Grid: one block.
KERNEL(sort_choices, THREADS, 1, ExpertTile* tiles, u32* slots, const u32* chosen, int choices, int count, int most_tiles) {
    __shared__ u32 next[MOST_EXPERTS];
    let_next_kernel_start();
    wait_for_inputs();
    for (int expert = threadIdx.x; expert < count; expert += THREADS) next[expert] = 0;
    for (int tile = threadIdx.x; tile < most_tiles; tile += THREADS) tiles[tile] = ExpertTile{0, 0};
    __syncthreads();
    for (int choice = threadIdx.x; choice < choices; choice += THREADS) atomicAdd(&next[chosen[choice]], 1u);
    __syncthreads();
    for (int expert = 0, tile = 0; threadIdx.x == 0 && expert < count; expert++) {
        int rows = next[expert];
        next[expert] = tile * EXPERT_TILE;
        for (; rows > 0; rows -= EXPERT_TILE) tiles[tile++] = ExpertTile{expert, min(rows, EXPERT_TILE)};
    }
    __syncthreads();
    for (int choice = threadIdx.x; choice < choices; choice += THREADS) slots[choice] = atomicAdd(&next[chosen[choice]], 1u);
}

// Copies each choice's row to its slot. `width` counts 16 bytes. Grid: choices.
KERNEL(scatter_rows, THREADS, 1, uint4* to, const uint4* from, const u32* slots, int active, int width) {
    let_next_kernel_start();
    wait_for_inputs();
    to += (u64)slots[blockIdx.x] * width, from += (u64)(blockIdx.x / active) * width;
    for (int i = threadIdx.x; i < width; i += THREADS) to[i] = from[i];
}

// Grid: (hidden / 8 / THREADS, rows).
KERNEL(sum_experts, THREADS, 1, bf16* sums, const bf16* results, const u32* slots, const float* shares, int active,
       int hidden) {
    let_next_kernel_start();
    wait_for_inputs();
    const int column = (blockIdx.x * THREADS + threadIdx.x) * 8;
    if (column >= hidden) return;
    float sum[8] = {}, result[8];
    for (int choice = blockIdx.y * active; choice < (blockIdx.y + 1) * active; choice++) {
        load8(result, results + (u64)slots[choice] * hidden + column);
#pragma unroll
        for (int i = 0; i < 8; i++) sum[i] = fmaf(shares[choice], result[i], sum[i]);
    }
    store8(sums + (u64)blockIdx.y * hidden + column, sum);
}
