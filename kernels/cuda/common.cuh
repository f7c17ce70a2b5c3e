// Number formats and warp reductions.
#pragma once
#include "ptx.cuh"

typedef u16 bf16;
typedef u8 fp8;

constexpr u32 ALL_LANES = 0xffffffffu;
constexpr float LOG2_E = 1.44269504f;
constexpr float LARGEST_FP8 = 448.0f;

// Consecutive quantised weights of one row that share a scale.
constexpr int SCALE_GROUP = 32;

DEVICE float minus_infinity() { return __uint_as_float(0xff800000u); }
DEVICE float low_half(u32 pair) { return __uint_as_float(pair << 16); }
DEVICE float high_half(u32 pair) { return __uint_as_float(pair & 0xffff0000u); }
DEVICE bf16 to_bf16(float value) { return (bf16)pack_bf16(value, 0.0f); }

DEVICE void load8(float (&to)[8], const bf16* from) {
    const uint4 raw = *(const uint4*)from;
    const u32 pairs[4] = {raw.x, raw.y, raw.z, raw.w};
#pragma unroll
    for (int i = 0; i < 4; i++) {
        to[2 * i] = low_half(pairs[i]);
        to[2 * i + 1] = high_half(pairs[i]);
    }
}

DEVICE void load8(float (&to)[8], const float* from) {
    const float4 a = *(const float4*)from, b = *(const float4*)(from + 4);
    to[0] = a.x, to[1] = a.y, to[2] = a.z, to[3] = a.w, to[4] = b.x, to[5] = b.y, to[6] = b.z, to[7] = b.w;
}

DEVICE void store8(bf16* to, const float (&v)[8]) {
    *(uint4*)to = uint4{pack_bf16(v[0], v[1]), pack_bf16(v[2], v[3]), pack_bf16(v[4], v[5]), pack_bf16(v[6], v[7])};
}

DEVICE void store8(float* to, const float (&v)[8]) {
    *(float4*)to = float4{v[0], v[1], v[2], v[3]};
    *(float4*)(to + 4) = float4{v[4], v[5], v[6], v[7]};
}

DEVICE void store8(fp8* to, const float (&v)[8], float scale = 1.0f) {
    u64 packed = 0;
#pragma unroll
    for (int i = 0; i < 8; i += 2) packed |= (u64)pack_fp8(v[i] * scale, v[i + 1] * scale) << (8 * i);
    *(u64*)to = packed;
}

DEVICE float largest_size(const float (&values)[8], float largest) {
#pragma unroll
    for (int i = 0; i < 8; i++) largest = fmaxf(largest, fabsf(values[i]));
    return largest;
}

// What numbers of at most this size are divided by, to fill the range of fp8. Its inverse is finite.
DEVICE float fp8_scale(float largest) { return fmaxf(largest, 1e-30f) / LARGEST_FP8; }

// Over each aligned run of LANES lanes.
template <int LANES>
DEVICE float sum_over(float value) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

template <int LANES>
DEVICE float max_over(float value) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) {
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// Over the whole block, in a fixed order. Every thread gets the sum.
template <int THREADS>
DEVICE float block_sum(float value) {
    __shared__ float of_warp[THREADS / 32];
    value = sum_over<32>(value);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = sum_over<THREADS / 32>(of_warp[threadIdx.x % (THREADS / 32)]);
    __syncthreads();
    return value;
}

// A kernel may call it only once.
template <int THREADS>
DEVICE float block_max(float value) {
    __shared__ float of_warp[THREADS / 32];
    value = max_over<32>(value);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    return max_over<THREADS / 32>(of_warp[threadIdx.x % (THREADS / 32)]);
}

// What `widen` leaves q8 and q4 weights to be multiplied by.
constexpr float WIDENED_UNIT = 1 << 24;

// Turns 16 bytes of stored weights into pairs of bf16. A q8 weight is (byte - 128) * scale and a q4
// weight is (nibble - 8) * scale; nibbles i and i + 4 of a word are weights 2i and 2i + 1.
// An fp8 weight is left without its scale, which the whole matrix shares.
template <int WEIGHT_BITS>
DEVICE void widen(u32 (&pairs)[64 / WEIGHT_BITS], uint4 raw, bf16 scale) {
    // Read as a bf16, a number below 256 is itself times 2^-133. So one multiply-add gives two weights, rounded once.
    const auto scale_times = [&](int power, u32 sign) {
        return fma_bf16x2(scale * 0x10001u, (sign << 15 | (127 + power - 24) << 7) * 0x10001u, 0x80008000u);
    };
    const u32 low_step = scale_times(133, 0), high_step = scale_times(129, 0), offset = scale_times(WEIGHT_BITS - 1, 1);
    const u32 words[4] = {raw.x, raw.y, raw.z, raw.w};
#pragma unroll
    for (int w = 0; w < 4; w++) {
#pragma unroll
        for (int i = 0; i < 16 / WEIGHT_BITS; i++) {
            u32& pair = pairs[16 / WEIGHT_BITS * w + i];
            if constexpr (WEIGHT_BITS == 16) {
                pair = words[w];
#if FP8
            } else if constexpr (WEIGHT_BITS == 8) {
                const u32 halves = fp8_to_f16(words[w] >> (16 * i));
                pair = pack_bf16(f16_to_float(halves), f16_to_float(halves >> 16));
#endif
            } else if constexpr (WEIGHT_BITS == 8) {
                pair = fma_bf16x2(__byte_perm(words[w], 0, i ? 0x4342 : 0x4140), low_step, offset);
            } else {
                const u32 nibbles = (words[w] >> (i / 2 * 8)) & (0x000f000fu << (i % 2 * 4));
                pair = fma_bf16x2(nibbles, i % 2 ? high_step : low_step, offset);
            }
        }
    }
}
