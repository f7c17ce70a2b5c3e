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

// A tile with no rows is padding.
struct alignas(8) ExpertTile {
    int expert, rows;
};

DEVICE u64 key_page(u32 block, int kv_head, int kv_heads) { return ((u64)block * kv_heads + kv_head) * 2 * PAGE; }

// Where the heads of the QKV product go: queries to a matrix, keys and values to their slots in the cache.
struct Heads {
    bf16* queries;
    bf16* cache;
    int kv_heads;

    DEVICE bool is_value(int head) const { return head >= (GROUP + 1) * kv_heads; }

    // Queries carry the softmax's scale, in base 2.
    DEVICE float scale(int head) const { return head < GROUP * kv_heads ? LOG2_E / sqrtf((float)HEAD_DIM) : 1.0f; }

    DEVICE bf16* destination(int row, u32 slot, int head) const {
        const int query_heads = GROUP * kv_heads;
        if (head < query_heads) return queries + ((u64)row * query_heads + head) * HEAD_DIM;
        const int kv_head = head - query_heads - (is_value(head) ? kv_heads : 0);
        const u64 page = key_page(slot / BLOCK_TOKENS, kv_head, kv_heads) + (is_value(head) ? PAGE : 0);
        return cache + page + slot % BLOCK_TOKENS * HEAD_DIM;
    }
};

// `turn` is a cosine and a sine.
DEVICE float2 rotate(float first, float second, float2 turn, float scale) {
    return float2{(first * turn.x - second * turn.y) * scale, (second * turn.x + first * turn.y) * scale};
}

DEVICE float gated(float gate, float up) { return __fdividef(gate, 1.0f + fast_exp2(-LOG2_E * gate)) * up; }
