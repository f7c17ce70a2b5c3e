// The layout of the KV cache, and the arithmetic that fused and separate kernels share.
#pragma once
#include "common.cuh"

// One layer's cache is [block][KV head][keys, values][BLOCK_TOKENS][HEAD_DIM]. A page is the keys,
// or the values, of one head in one block.
constexpr int BLOCK_TOKENS = 16;
constexpr int PAGE = BLOCK_TOKENS * HEAD_DIM;
constexpr int ROPE_PAIRS = HEAD_DIM / 2;
constexpr int MOST_HIDDEN = 8192;
// Rows that go to one expert are sorted into tiles of so many.
constexpr int EXPERT_TILE = 16;

// fp8 widens to f16 in one instruction, so with such a cache attention works in f16, and its queries are f16.
#if FP8
typedef fp8 Cached;
DEVICE u32 pack_query(float low, float high) { return pack_f16(low, high); }
DEVICE Cached to_cached(float value) { return pack_fp8(value, 0.0f); }
#else
typedef bf16 Cached;
DEVICE u32 pack_query(float low, float high) { return pack_bf16(low, high); }
DEVICE Cached to_cached(float value) { return to_bf16(value); }
#endif

// A tile with no rows is padding.
struct alignas(8) ExpertTile {
    int expert, rows;
};

DEVICE u64 key_page(u32 block, int kv_head, int kv_heads) { return ((u64)block * kv_heads + kv_head) * 2 * PAGE; }

// Where the heads of the QKV product go: queries to a matrix, keys and values to their slots in the cache.
struct Heads {
    u16* queries;
    Cached* cache;
    int kv_heads;

    DEVICE bool is_query(int head) const { return head < GROUP * kv_heads; }
    DEVICE bool is_value(int head) const { return head >= (GROUP + 1) * kv_heads; }

    // Queries carry the softmax's scale, in base 2.
    DEVICE float scale(int head) const { return is_query(head) ? LOG2_E / sqrtf((float)HEAD_DIM) : 1.0f; }

    DEVICE u16* query(int row, int head) const { return queries + ((u64)row * GROUP * kv_heads + head) * HEAD_DIM; }

    DEVICE Cached* cached(u32 slot, int head) const {
        const int kv_head = head - (GROUP + is_value(head)) * kv_heads;
        const u64 page = key_page(slot / BLOCK_TOKENS, kv_head, kv_heads) + (is_value(head) ? PAGE : 0);
        return cache + page + slot % BLOCK_TOKENS * HEAD_DIM;
    }
};

// `turn` is a cosine and a sine.
DEVICE float2 rotate(float first, float second, float2 turn, float scale) {
    return float2{(first * turn.x - second * turn.y) * scale, (second * turn.x + first * turn.y) * scale};
}

DEVICE float gated(float gate, float up) { return __fdividef(gate, 1.0f + fast_exp2(-LOG2_E * gate)) * up; }
