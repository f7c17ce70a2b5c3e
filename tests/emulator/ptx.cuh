// Takes the place of kernels/cuda/ptx.cuh: the same functions as the PTX manual defines them, and
// the CUDA built-ins that the kernels use. It includes no library header, to compile quickly.
#pragma once
#include "device.h"

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) uint4 { u32 x, y, z, w; };

extern "C" float cosf(float), sinf(float), logf(float), log2f(float), exp2f(float), ldexpf(float, int), sqrtf(float),
    rintf(float), fabsf(float), fmaxf(float, float), fminf(float, float), fmaf(float, float, float);

#define DEVICE inline
#define __shared__ static

template <typename Signature>
struct Entry;

template <typename... Types>
struct Entry<void(Types...)> {
    static constexpr size_t sizes[] = {sizeof(Types)..., 0};

    template <void (*body)(Types...)>
    static void run(void** arguments) {
        // A braced list is evaluated in order.
        struct Call { Call(Types... values) { body(values...); } } call{*(Types*)*arguments++...};
    }
};

#define KERNEL(name, threads, resident_blocks, ...)                                        \
    static void name##_body(__VA_ARGS__);                                                  \
    extern "C" __attribute__((visibility("default"))) const emulator::Kernel name{         \
        #name, threads, Entry<void(__VA_ARGS__)>::sizes, Entry<void(__VA_ARGS__)>::run<name##_body>}; \
    static void name##_body(__VA_ARGS__)

inline int min(int a, int b) { return a < b ? a : b; }
inline float rsqrtf(float x) { return 1.0f / sqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __uint_as_float(u32 bits) { return __builtin_bit_cast(float, bits); }
inline u32 __float_as_uint(float value) { return __builtin_bit_cast(u32, value); }
inline u32 atomicAdd(u32* sum, u32 value) { return (*sum += value) - value; }
inline void atomicMax(u32* largest, u32 value) { *largest = value > *largest ? value : *largest; }
inline void __syncthreads() { emulator::block_barrier(); }
inline void __syncwarp() { emulator::exchange({}); }

inline u32 __byte_perm(u32 low, u32 high, u32 selector) {
    u32 result = 0;
    for (int i = 0; i < 4; i++) result |= (((u64)high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}

template <typename T>
T __shfl_xor_sync(u32, T value, int distance) {
    emulator::Slot own{};
    __builtin_memcpy(&own, &value, sizeof value);
    __builtin_memcpy(&value, &emulator::exchange(own)[threadIdx.x % 32 ^ distance], sizeof value);
    return value;
}

inline char* dynamic_shared() { return emulator::shared_memory(); }
inline u32 shared_address(const void* pointer) { return (const char*)pointer - dynamic_shared(); }

inline u32 rounded_to_bf16(float value) {
    const u32 bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline float element(u32 pair, int index) { return __uint_as_float(index ? pair & 0xffff0000u : pair << 16); }
inline u32 pack_bf16(float low, float high) { return rounded_to_bf16(low) | rounded_to_bf16(high) << 16; }

inline u32 fma_bf16x2(u32 a, u32 b, u32 c) {
    const auto one = [&](int index) { return (double)element(a, index) * element(b, index) + element(c, index); };
    return pack_bf16(one(0), one(1));
}

inline float f16_to_float(u16 bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31 ? __uint_as_float(0x7f800000u | fraction)
                       : exponent     ? ldexpf(1024 + fraction, exponent - 25)
                                      : ldexpf(fraction, -24);
    return bits >> 15 ? -size : size;
}

// To the nearest float that has so many bits of fraction and this bias, or to the largest. Its sign is left out.
inline u32 rounded_size(float value, int fraction_bits, int bias, u32 largest) {
    const int own = (int)(__float_as_uint(value) >> 23 & 255) - 127, exponent = own < 1 - bias ? 1 - bias : own;
    if (exponent > bias + 1) return largest;
    return min(((exponent + bias - 1) << fraction_bits) + (int)rintf(ldexpf(fabsf(value), fraction_bits - exponent)), largest);
}

inline u32 pack_f16(float low, float high) {
    const auto one = [](float x) { return x != x ? 0x7fff : __float_as_uint(x) >> 31 << 15 | rounded_size(x, 10, 15, 0x7c00); };
    return one(low) | one(high) << 16;
}

inline u16 pack_fp8(float low, float high) {
    const auto one = [](float x) { return x != x ? 0x7f : __float_as_uint(x) >> 31 << 7 | rounded_size(x, 3, 7, 0x7e); };
    return one(low) | one(high) << 8;
}

inline u32 fp8_to_f16(u16 pair) { return pack_f16(emulator::widen_fp8(pair), emulator::widen_fp8(pair >> 8)); }

inline float fast_exp2(float x) { return exp2f(x); }

// "Matrix Fragments for mma.m16n8k16 with floating point type". With g = lane / 4 and t = lane % 4:
// register r of a is row g + 8 (r % 2), columns 2t + 8 (r / 2) and the next; register r of b is
// column g, rows 2t + 8r and the next; sum i is row g + 8 (i / 2), column 2t + i % 2.
template <float (*element)(u32, int)>
void mma_of(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    const emulator::Slot* lanes = emulator::exchange({{a[0], a[1], a[2], a[3], b0, b1}});
    for (int i = 0; i < 4; i++) {
        const int row = threadIdx.x % 32 / 4 + 8 * (i / 2), column = threadIdx.x % 4 * 2 + i % 2;
        for (int k = 0; k < 16; k += 2) {
            const u32 left = lanes[row % 8 * 4 + k % 8 / 2].words[row / 8 + 2 * (k / 8)];
            const u32 right = lanes[column * 4 + k % 8 / 2].words[4 + k / 8];
            sums[i] += element(left, 0) * element(right, 0) + element(left, 1) * element(right, 1);
        }
    }
}

inline float f16_element(u32 pair, int index) {
    // Moved into an f32's place, a normal f16 is itself times 2^-112.
    const u32 bits = pair >> 16 * index & 0xffff, size = bits & 0x7fff;
    return size >= 0x400 && size < 0x7c00 ? __uint_as_float(bits >> 15 << 31 | size << 13) * 0x1p112f : f16_to_float(bits);
}

constexpr auto mma = mma_of<element>, mma_f16 = mma_of<f16_element>;

// ldmatrix: lanes 8m to 8m + 7 name the rows of matrix m, and a lane gets row lane / 4, columns
// 2 (lane % 4) and the next, of each matrix or of its transpose.
inline const emulator::Slot* exchange_rows(u32 address) {
    const uint4 row = *(const uint4*)(dynamic_shared() + address);
    return emulator::exchange({{row.x, row.y, row.z, row.w}});
}

inline void load_matrices(u32 (&to)[4], u32 address) {
    const emulator::Slot* rows = exchange_rows(address);
    for (int m = 0; m < 4; m++) to[m] = rows[8 * m + threadIdx.x % 32 / 4].words[threadIdx.x % 4];
}

inline void load_matrices_transposed(u32 (&to)[4], u32 address) {
    const emulator::Slot* rows = exchange_rows(address);
    const int column = threadIdx.x % 32 / 4, row = threadIdx.x % 4 * 2;
    const auto at = [&](int row) { return rows[row].words[column / 2] >> 16 * (column % 2) & 0xffff; };
    for (int m = 0; m < 4; m++) to[m] = at(8 * m + row) | at(8 * m + row + 1) << 16;
}

inline void copy_async(u32 to, const void* from, bool valid) {
    emulator::queue_copy(dynamic_shared() + to, valid ? from : nullptr, 16);
}

inline void copy_word_async(u32 to, const void* from, bool valid) {
    emulator::queue_copy(dynamic_shared() + to, valid ? from : nullptr, 4);
}

inline void commit_copies() { emulator::commit_copies(); }

template <int PENDING>
void wait_for_copies() { emulator::wait_for_copies(PENDING); }

inline void prefetch_range_to_l2(const void* start, u32 bytes) {
    if (((size_t)start | bytes) % 16) emulator::fail("a misaligned prefetch");
    (void)((const volatile char*)start)[0], (void)((const volatile char*)start)[bytes - 1];
}

inline void wait_for_inputs() {}
inline void let_next_kernel_start() {}
