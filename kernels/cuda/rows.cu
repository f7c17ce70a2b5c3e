// Kernels that treat each row on its own: all that lies between the large products.
//
// At fp8 a large product takes each row divided by a scale of its own, and whoever reads the result multiplies by
// that scale again. A null pointer to scales stands for a row of bf16, or a result that needs none.
#include "layer.cuh"

constexpr int THREADS = 256;

DEVICE float scale_of(const float* scales, int row) { return FP8 && scales ? scales[row] : 1.0f; }

// From the largest size that each thread has met. Gives what to multiply the block's row by.
DEVICE float choose_scale(float* scales, float largest) {
    const float scale = fp8_scale(block_max<THREADS>(largest));
    if (threadIdx.x == 0) scales[blockIdx.x] = scale;
    return 1.0f / scale;
}

// Starts the residual stream, and works out each row's RoPE turns once for all layers. Grid: rows.
KERNEL(embed, THREADS, 1, float* residual, float2* turns, const char* embedding, const bf16* scales, int bits,
       const float* frequencies, const u32* tokens, const u32* positions, int hidden, float turn_scale) {
    let_next_kernel_start();
    wait_for_inputs();
    const int row = blockIdx.x;
    for (int column = threadIdx.x * 8; column < hidden; column += THREADS * 8) {
        float values[8];
        const u64 index = (u64)tokens[row] * hidden + column;
        if (bits == 16) {
            load8(values, (const bf16*)embedding + index);
        } else {
            const u64 levels = ((const u64*)embedding)[index / 8];
            const float step = low_half(scales[index / SCALE_GROUP]);
#pragma unroll
            for (int i = 0; i < 8; i++) values[i] = ((int)(levels >> (8 * i) & 255) - 128) * step;
        }
        store8(residual + (u64)row * hidden + column, values);
    }
    if (threadIdx.x < ROPE_PAIRS) {
        const float angle = (float)positions[row] * frequencies[threadIdx.x];
        turns[row * ROPE_PAIRS + threadIdx.x] = float2{cosf(angle) * turn_scale, sinf(angle) * turn_scale};
    }
}

// residual += change (which may be null), then RMSNorm. Grid: rows.
KERNEL(add_norm, THREADS, 4, float* residual, void* normed, float* new_scales, const bf16* change, const float* scales,
       const float* gains, int hidden, float epsilon) {
    constexpr int ROUNDS = MOST_HIDDEN / 8 / THREADS;
    let_next_kernel_start();
    wait_for_inputs();
    const u64 row = (u64)blockIdx.x * hidden;
    const float change_scale = scale_of(scales, blockIdx.x);
    float values[ROUNDS][8], squares = 0.0f, largest = 0.0f;
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        const int column = (round * THREADS + threadIdx.x) * 8;
        if (column >= hidden) break;
        float added[8] = {};
        load8(values[round], residual + row + column);
        if (change) load8(added, change + row + column);
#pragma unroll
        for (int i = 0; i < 8; i++) {
            values[round][i] += added[i] * change_scale;
            squares += values[round][i] * values[round][i];
        }
    }
    const float scale = rsqrtf(block_sum<THREADS>(squares) / hidden + epsilon);
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        const int column = (round * THREADS + threadIdx.x) * 8;
        if (column >= hidden) break;
        store8(residual + row + column, values[round]);
        float gain[8];
        load8(gain, gains + column);
#pragma unroll
        for (int i = 0; i < 8; i++) values[round][i] *= gain[i] * scale;
        if (FP8 && new_scales) largest = largest_size(values[round], largest);
        else store8((bf16*)normed + row + column, values[round]);
    }
#if FP8
    if (!new_scales) return;
    const float inverse = choose_scale(new_scales, largest);
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        const int column = (round * THREADS + threadIdx.x) * 8;
        if (column < hidden) store8((fp8*)normed + row + column, values[round], inverse);
    }
#endif
}

#if MIXED_LAYERS
// Adds the bias to a thread's part of a head, and applies the head's norm. Either may be null. Whole warps call it.
DEVICE void adjust_head(float (&first)[8], float (&second)[8], const float* bias, const float* gains, float epsilon) {
    float squares = 0.0f;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        if (bias) first[i] += bias[i], second[i] += bias[ROPE_PAIRS + i];
        squares += first[i] * first[i] + second[i] * second[i];
    }
    const float scale = rsqrtf(sum_over<ROPE_PAIRS / 8>(squares) / HEAD_DIM + epsilon);
    if (!gains) return;
#pragma unroll
    for (int i = 0; i < 8; i++) first[i] *= scale * gains[i], second[i] *= scale * gains[ROPE_PAIRS + i];
}
#endif

DEVICE void store_query(u16* to, const float (&v)[8]) {
    *(uint4*)to = uint4{pack_query(v[0], v[1]), pack_query(v[2], v[3]), pack_query(v[4], v[5]), pack_query(v[6], v[7])};
}

// RoPE and the KV write. `gains` are a query head's, then a key head's.
// A thread takes 8 pairs of one head. Grid: (pairs / 8 / THREADS, rows).
KERNEL(rope_store, THREADS, 1, const bf16* qkv, const float* scales, u16* queries, Cached* cache, int kv_heads,
       const u32* slots, const float2* turns, const float* bias, const float* gains, float epsilon) {
    let_next_kernel_start();
    wait_for_inputs();
    const Heads heads{queries, cache, kv_heads};
    const int row = blockIdx.y, all_heads = (GROUP + 2) * kv_heads;
    const int first_pair = (blockIdx.x * THREADS + threadIdx.x) * 8;
    const int head = min(first_pair / ROPE_PAIRS, all_heads - 1), pair = first_pair % ROPE_PAIRS;
    const bf16* from = qkv + ((u64)row * all_heads + head) * HEAD_DIM + pair;
    float first[8], second[8];
    load8(first, from);
    load8(second, from + ROPE_PAIRS);
    const float scale = scale_of(scales, row);
#pragma unroll
    for (int i = 0; i < 8; i++) first[i] *= scale, second[i] *= scale;
#if MIXED_LAYERS
    if (bias) bias += head * HEAD_DIM + pair;
    if (gains) gains = heads.is_value(head) ? nullptr : gains + (heads.is_query(head) ? 0 : HEAD_DIM) + pair;
    adjust_head(first, second, bias, gains, epsilon);
#endif
    if (first_pair / ROPE_PAIRS >= all_heads) return;
    if (!heads.is_value(head)) {
        float turn[2][8];
        load8(turn[0], &turns[row * ROPE_PAIRS + pair].x);
        load8(turn[1], &turns[row * ROPE_PAIRS + pair + 4].x);
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const float2 by{turn[i / 4][i % 4 * 2], turn[i / 4][i % 4 * 2 + 1]};
            const float2 turned = rotate(first[i], second[i], by, heads.scale(head));
            first[i] = turned.x, second[i] = turned.y;
        }
    }
    if (heads.is_query(head)) {
        store_query(heads.query(row, head) + pair, first);
        store_query(heads.query(row, head) + pair + ROPE_PAIRS, second);
    } else {
        Cached* to = heads.cached(slots[row], head) + pair;
        store8(to, first);
        store8(to + ROPE_PAIRS, second);
    }
}

DEVICE void load_gated(float (&values)[8], const bf16* gates, int ffn, float scale) {
    float up[8];
    load8(values, gates);
    load8(up, gates + ffn);
#pragma unroll
    for (int i = 0; i < 8; i++) values[i] = gated(values[i] * scale, up[i] * scale);
}

#if FP8
// `load` gives 8 numbers from a column on. They wait in shared memory until the row's scale is known.
template <typename Load>
DEVICE void narrow_row(fp8* to, float* scales, int width, Load load) {
    bf16* kept = (bf16*)dynamic_shared();
    float values[8], largest = 0.0f;
#pragma unroll 2
    for (int column = threadIdx.x * 8; column < width; column += THREADS * 8) {
        load(values, column);
        store8(kept + column, values);
        largest = largest_size(values, largest);
    }
    const float inverse = choose_scale(scales, largest);
    for (int column = threadIdx.x * 8; column < width; column += THREADS * 8) {
        load8(values, kept + column);
        store8(to + (u64)blockIdx.x * width + column, values, inverse);
    }
}

// Grid: rows. Shared memory: a row of bf16.
KERNEL(narrow_rows, THREADS, 6, fp8* to, float* scales, const bf16* from, int width) {
    let_next_kernel_start();
    wait_for_inputs();
    from += (u64)blockIdx.x * width;
    narrow_row(to, scales, width, [&](float (&values)[8], int column) { load8(values, from + column); });
}

// Likewise. The new scales replace the old.
KERNEL(swiglu_narrow, THREADS, 6, fp8* activated, float* scales, const bf16* gate_up, int ffn) {
    let_next_kernel_start();
    wait_for_inputs();
    const float scale = scales[blockIdx.x];
    gate_up += (u64)blockIdx.x * 2 * ffn;
    const auto load = [&](float (&values)[8], int column) { load_gated(values, gate_up + column, ffn, scale); };
    narrow_row(activated, scales, ffn, load);
}
#else
// Grid: (ffn / 8 / THREADS, rows).
KERNEL(swiglu, THREADS, 1, const bf16* gate_up, bf16* activated, int ffn) {
    let_next_kernel_start();
    wait_for_inputs();
    const u64 row = blockIdx.y;
    const int column = (blockIdx.x * THREADS + threadIdx.x) * 8;
    if (column >= ffn) return;
    float values[8];
    load_gated(values, gate_up + row * 2 * ffn + column, ffn, 1.0f);
    store8(activated + row * ffn + column, values);
}
#endif

DEVICE void copy_vectors(uint4* to, const uint4* from, int count) {
    for (int i = threadIdx.x; i < count; i += THREADS) to[i] = from[i];
}

// Keeps the rows that a draw needs. `width` counts 16 bytes. Grid: kept rows.
KERNEL(gather_rows, THREADS, 1, uint4* to, const uint4* from, const u32* kept, int width) {
    let_next_kernel_start();
    wait_for_inputs();
    copy_vectors(to + (u64)blockIdx.x * width, from + (u64)kept[blockIdx.x] * width, width);
}

// `copies` holds (from, to) pairs. Grid: (copies, layers).
KERNEL(copy_blocks, THREADS, 1, Cached* cache, const u32* copies, int kv_heads, u32 blocks) {
    let_next_kernel_start();
    wait_for_inputs();
    Cached* layer = cache + blockIdx.y * key_page(blocks, 0, kv_heads);
    const Cached* from = layer + key_page(copies[2 * blockIdx.x], 0, kv_heads);
    Cached* to = layer + key_page(copies[2 * blockIdx.x + 1], 0, kv_heads);
    copy_vectors((uint4*)to, (const uint4*)from, kv_heads * 2 * PAGE * sizeof(Cached) / 16);
}
