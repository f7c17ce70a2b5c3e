// From a checkpoint's numbers to the stored weights, and from quantised weights to bf16.
#include "common.cuh"

constexpr int THREADS = 256;
enum Source { F32, F16, BF16 };

DEVICE void load_source(float (&to)[8], const void* source, int type, u64 index) {
    if (type == F32) {
        load8(to, (const float*)source + index);
    } else if (type == BF16) {
        load8(to, (const bf16*)source + index);
    } else {
#pragma unroll
        for (int i = 0; i < 8; i++) to[i] = f16_to_float(((const u16*)source)[index + i]);
    }
}

// Four neighbouring lanes hold one group. Its weight of largest size maps to the lowest level, since
// the levels reach one further below zero than above.
DEVICE void store_quantised(char* weights, bf16* scales, u64 index, bool valid, const float (&values)[8]) {
    float highest = 0.0f, lowest = 0.0f;
#pragma unroll
    for (int i = 0; i < 8; i++) highest = fmaxf(highest, values[i]), lowest = fminf(lowest, values[i]);
    highest = max_over<4>(highest), lowest = -max_over<4>(-lowest);
    if (!valid) return;
    const float zero = 128.0f;
    const bf16 scale = to_bf16((highest > -lowest ? highest : lowest) / -zero);
    const float inverse = low_half(scale) == 0.0f ? 0.0f : 1.0f / low_half(scale);
    u64 packed = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const u64 level = (u32)fminf(fmaxf(rintf(values[i] * inverse) + zero, 0.0f), 2.0f * zero - 1.0f);
        packed |= level << (8 * i);
    }
    ((u64*)weights)[index / 8] = packed;
    if (index % SCALE_GROUP == 0) scales[index / SCALE_GROUP] = scale;
}

// weights = source + scale * b * a, in f32, rounded once to 16 or 8 bits. A rank of 0 only converts.
// A thread takes 8 rows by 8 columns. Grid: (columns / 256, rows / 64).
KERNEL(merge_lora, THREADS, 2, char* weights, bf16* scales, int bits, const void* source, int type, int rows,
       int columns, const float* a, const float* b, int rank, float scale) {
    wait_for_inputs();
    const int first_row = (blockIdx.y * (THREADS / 32) + threadIdx.x / 32) * 8;
    const int wanted_column = (blockIdx.x * 32 + threadIdx.x % 32) * 8, column = min(wanted_column, columns - 8);
    float change[8][8] = {};
#pragma unroll 2
    for (int r = 0; r < rank; r++) {
        float across[8];
        load8(across, a + (u64)r * columns + column);
#pragma unroll
        for (int row = 0; row < 8; row++) {
            const float down = b[min(first_row + row, rows - 1) * rank + r];
#pragma unroll
            for (int i = 0; i < 8; i++) change[row][i] = fmaf(down, across[i], change[row][i]);
        }
    }
#pragma unroll
    for (int row = 0; row < 8; row++) {
        const bool valid = first_row + row < rows && wanted_column < columns;
        const u64 index = (u64)min(first_row + row, rows - 1) * columns + column;
        float values[8];
        load_source(values, source, type, index);
#pragma unroll
        for (int i = 0; i < 8; i++) values[i] = fmaf(scale, change[row][i], values[i]);
        if (bits == 8) store_quantised(weights, scales, index, valid, values);
        else if (valid) store8((bf16*)weights + index, values);
    }
}

#if FP8
// The bits of floats that are not negative sort as the floats do. A thread takes 8 weights. Grid: vectors / THREADS.
KERNEL(find_largest, THREADS, 1, u32* largest, const bf16* weights, u64 vectors) {
    wait_for_inputs();
    const u64 vector = (u64)blockIdx.x * THREADS + threadIdx.x;
    float values[8] = {};
    if (vector < vectors) load8(values, weights + vector * 8);
    const float size = block_max<THREADS>(largest_size(values, 0.0f));
    if (threadIdx.x == 0) atomicMax(largest, __float_as_uint(size));
}

// The same grid.
KERNEL(narrow_weights, THREADS, 1, fp8* to, float* scale, const float* largest, const bf16* weights, u64 vectors) {
    wait_for_inputs();
    const u64 vector = (u64)blockIdx.x * THREADS + threadIdx.x;
    if (vector >= vectors) return;
    float values[8];
    load8(values, weights + vector * 8);
    store8(to + vector * 8, values, 1.0f / fp8_scale(*largest));
    if (vector == 0) *scale = fp8_scale(*largest);
}
#else
template <int WEIGHT_BITS>
DEVICE void unpack_vector(uint4* to, const uint4* weights, const bf16* scales, u64 vector) {
    constexpr int COUNT = 128 / WEIGHT_BITS;
    u32 pairs[COUNT / 2];
    widen<WEIGHT_BITS>(pairs, weights[vector], scales[vector * COUNT / SCALE_GROUP]);
#pragma unroll
    for (u32& pair : pairs) pair = pack_bf16(low_half(pair) * WIDENED_UNIT, high_half(pair) * WIDENED_UNIT);
#pragma unroll
    for (int i = 0; i < COUNT / 8; i++) {
        to[vector * (COUNT / 8) + i] = uint4{pairs[4 * i], pairs[4 * i + 1], pairs[4 * i + 2], pairs[4 * i + 3]};
    }
}

// For cuBLAS, when a product has many rows. A thread takes 16 stored bytes. Grid: vectors / THREADS.
KERNEL(unpack, THREADS, 1, uint4* to, const uint4* weights, const bf16* scales, int bits, u64 vectors) {
    wait_for_inputs();
    const u64 vector = (u64)blockIdx.x * THREADS + threadIdx.x;
    if (vector >= vectors) return;
    if (bits == 8) unpack_vector<8>(to, weights, scales, vector);
    else unpack_vector<4>(to, weights, scales, vector);
}
#endif
