// Flash attention over the paged cache, on tensor cores: one kernel for long runs of new tokens, and
// one that splits the keys of short runs across blocks.
#include "layer.cuh"

constexpr int WARPS = 4, THREADS = WARPS * 32;
// In shared memory each row is padded, which spreads a column over all the banks. A chunk is 16 bytes.
constexpr int PER_CHUNK = 16 / sizeof(Cached), CHUNKS = HEAD_DIM / PER_CHUNK;
constexpr int ROW_BYTES = (CHUNKS + 1) * 16, PAGE_BYTES = BLOCK_TOKENS * ROW_BYTES;
constexpr int QUERY_CHUNKS = HEAD_DIM / 8, QUERY_BYTES = (QUERY_CHUNKS + 1 + FP8) * 16;
// Finite, so that a query which has seen no key yet gives no NaN.
constexpr float NO_SCORE = -1e30f;

DEVICE u32 place(int row, int chunk) { return row * ROW_BYTES + chunk * 16; }
DEVICE u32 query_place(int row, int chunk) { return row * QUERY_BYTES + chunk * 16; }

// The first position that a query sees, when it sees `reach` of them at the most.
DEVICE int first_seen(int position, int reach) { return MIXED_LAYERS && position >= reach ? position + 1 - reach : 0; }

// One warp copies one page. Slots past `tokens` may hold anything, NaN included, so they become zeros.
DEVICE void copy_page(u32 to, const Cached* page, int tokens) {
    const int lane = threadIdx.x % 32;
    to += place(lane / CHUNKS, lane % CHUNKS), page += lane * PER_CHUNK, tokens -= lane / CHUNKS;
#pragma unroll
    for (int row = 0; row < BLOCK_TOKENS; row += 32 / CHUNKS) {
        copy_async(to + row * ROW_BYTES, page + row * HEAD_DIM, row < tokens);
    }
}

// A warp's running softmax for TILES * 16 queries, KEYS keys at a time. A lane has two queries of
// each tile: number lane / 4, and 8 further on.
template <int TILES, int KEYS>
struct Attention {
    typedef float Scores[TILES][KEYS / 8][4];
    float out[TILES][QUERY_CHUNKS][4] = {};
    float top[TILES][2];
    // This lane's share of the sum of weights.
    float total[TILES][2] = {};

    DEVICE Attention() {
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) top[tile][0] = top[tile][1] = NO_SCORE;
    }

#if FP8
    // Of 16 columns a lane gets four neighbours from the keys, and so takes the same four from the queries.
    static DEVICE void score(Scores& scores, const char* queries, u32 keys) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk += 2) {
            u32 a[2][TILES][4], b[4];
#pragma unroll
            for (int i = 0; i < 4 * TILES; i++) {
                const int next = i % 2, half = i / 2 % 2, tile = i / 4;
                const char* row = queries + query_place(tile * 16 + half * 8 + lane / 4, 2 * (chunk + next));
                const u64 four = ((const u64*)row)[lane % 4];
                a[next][tile][half] = four, a[next][tile][half + 2] = four >> 32;
            }
#pragma unroll
            for (int page = 0; page < KEYS / 16; page++) {
                load_matrices(b, keys + page * PAGE_BYTES + place(lane % 16, chunk + lane / 16));
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    const u32 low = fp8_to_f16(b[i]), high = fp8_to_f16(b[i] >> 16);
#pragma unroll
                    for (int tile = 0; tile < TILES; tile++) {
                        mma_f16(scores[tile][2 * page + i % 2], a[i / 2][tile], low, high);
                    }
                }
            }
        }
    }

    // Transposing moves pairs of bytes, so of 16 columns the even ones make one result and the odd ones the next.
    DEVICE void add_values(const u32 (&weights)[TILES][4], const u32 (&b)[4], int chunk) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int shift = i % 2 * 16;
            const u32 low = fp8_to_f16(__byte_perm(b[i / 2 * 2], 0, 0x3120) >> shift);
            const u32 high = fp8_to_f16(__byte_perm(b[i / 2 * 2 + 1], 0, 0x3120) >> shift);
#pragma unroll
            for (int tile = 0; tile < TILES; tile++) mma_f16(out[tile][2 * chunk + i], weights[tile], low, high);
        }
    }

    // A lane has a pair of neighbours in each result `n`. These give its first column, and its sums.
    static DEVICE int column(int n) { return n / 2 * 16 + threadIdx.x % 4 * 4 + n % 2 * 2; }
    DEVICE float2 sums(int tile, int half, int n) const {
        return float2{out[tile][n / 2 * 2][2 * half + n % 2], out[tile][n / 2 * 2 + 1][2 * half + n % 2]};
    }
#else
    static DEVICE void score(Scores& scores, const char* queries, u32 keys) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk += 2) {
            u32 a[TILES][4], b[4];
#pragma unroll
            for (int tile = 0; tile < TILES; tile++) {
                load_matrices(a[tile], shared_address(queries) + query_place(tile * 16 + lane % 16, chunk + lane / 16));
            }
#pragma unroll
            for (int page = 0; page < KEYS / 16; page++) {
                load_matrices(b, keys + page * PAGE_BYTES + place(lane % 8 + lane / 16 * 8, chunk + lane / 8 % 2));
#pragma unroll
                for (int tile = 0; tile < TILES; tile++) {
                    mma(scores[tile][2 * page], a[tile], b[0], b[1]);
                    mma(scores[tile][2 * page + 1], a[tile], b[2], b[3]);
                }
            }
        }
    }

    DEVICE void add_values(const u32 (&weights)[TILES][4], const u32 (&b)[4], int chunk) {
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            mma(out[tile][chunk], weights[tile], b[0], b[1]);
            mma(out[tile][chunk + 1], weights[tile], b[2], b[3]);
        }
    }

    static DEVICE int column(int n) { return n * 8 + threadIdx.x % 4 * 2; }
    DEVICE float2 sums(int tile, int half, int n) const {
        return float2{out[tile][n][2 * half], out[tile][n][2 * half + 1]};
    }
#endif

    // Hides from one of this lane's queries every key after number `last`.
    static DEVICE void hide_after(Scores& scores, int tile, int half, int last) {
        last -= threadIdx.x % 4 * 2;
#pragma unroll
        for (int key = 0; key < KEYS; key += 8) {
            if (key > last) scores[tile][key / 8][2 * half] = minus_infinity();
            if (key + 1 > last) scores[tile][key / 8][2 * half + 1] = minus_infinity();
        }
    }

    // The same for every key before number `first`.
    static DEVICE void hide_before(Scores& scores, int tile, int half, int first) {
        first -= threadIdx.x % 4 * 2;
#pragma unroll
        for (int key = 0; key < KEYS; key += 8) {
            if (key < first) scores[tile][key / 8][2 * half] = minus_infinity();
            if (key + 1 < first) scores[tile][key / 8][2 * half + 1] = minus_infinity();
        }
    }

    DEVICE void weigh(Scores& scores, int tile, int half) {
        float highest = top[tile][half];
#pragma unroll
        for (int n = 0; n < KEYS / 8; n++) {
            highest = fmaxf(highest, fmaxf(scores[tile][n][2 * half], scores[tile][n][2 * half + 1]));
        }
        highest = max_over<4>(highest);
        const float shrink = fast_exp2(top[tile][half] - highest);
        top[tile][half] = highest;
        total[tile][half] *= shrink;
#pragma unroll
        for (int i = 2 * half; i < 2 * half + 2; i++) {
#pragma unroll
            for (int n = 0; n < KEYS / 8; n++) {
                scores[tile][n][i] = fast_exp2(scores[tile][n][i] - highest);
                total[tile][half] += scores[tile][n][i];
            }
#pragma unroll
            for (int chunk = 0; chunk < QUERY_CHUNKS; chunk++) out[tile][chunk][i] *= shrink;
        }
    }

    DEVICE void absorb(Scores& scores, u32 values) {
        const int lane = threadIdx.x % 32;
#pragma unroll
        for (int i = 0; i < 2 * TILES; i++) weigh(scores, i / 2, i % 2);
#pragma unroll
        for (int page = 0; page < KEYS / 16; page++) {
            u32 a[TILES][4], b[4];
#pragma unroll
            for (int tile = 0; tile < TILES; tile++) {
#pragma unroll
                for (int i = 0; i < 4; i++) {
                    const float(&weights)[4] = scores[tile][2 * page + i / 2];
                    a[tile][i] = pack_query(weights[i % 2 * 2], weights[i % 2 * 2 + 1]);
                }
            }
#pragma unroll
            for (int chunk = 0; chunk < CHUNKS; chunk += 2) {
                load_matrices_transposed(b, values + page * PAGE_BYTES + place(lane % 16, chunk + lane / 16));
                add_values(a, b, chunk);
            }
        }
    }
};

// Up to 128 consecutive rows of one sequence.
struct alignas(16) Tile {
    int first_row, rows, first_position, table;
};

DEVICE void attend_tile(bf16* attended, const u16* queries, const Cached* cache, int kv_heads, const Tile tile, int head,
                        const u32* tables, int reach) {
    constexpr int KEYS = WARPS * BLOCK_TOKENS;
    typedef Attention<2, KEYS> Warp;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int end = tile.first_position + tile.rows, own_rows = tile.rows - warp * 32;
    const int own_position = tile.first_position + warp * 32;
    const u64 width = (u64)kv_heads * GROUP * HEAD_DIM, own_start = (tile.first_row + warp * 32) * width + head * HEAD_DIM;
    char* own_queries = dynamic_shared() + warp * 32 * QUERY_BYTES;
    const u32 keys = shared_address(dynamic_shared()) + WARPS * 32 * QUERY_BYTES, values = keys + WARPS * PAGE_BYTES;
    const auto page_at = [&](int position) {
        return cache + key_page(tables[tile.table + min(position, end - 1) / BLOCK_TOKENS], head / GROUP, kv_heads);
    };
    const int begin = first_seen(tile.first_position, reach) / KEYS * KEYS;
    const Cached* page = page_at(begin + warp * BLOCK_TOKENS);

    for (int index = lane; index < 32 * QUERY_CHUNKS; index += 32) {
        const int row = index / QUERY_CHUNKS, chunk = index % QUERY_CHUNKS;
        const u16* from = queries + (row < own_rows ? own_start + row * width + chunk * 8 : 0);
        copy_async(shared_address(own_queries) + query_place(row, chunk), from, row < own_rows);
    }
    copy_page(keys + warp * PAGE_BYTES, page, end - begin - warp * BLOCK_TOKENS);
    commit_copies();

    // The values arrive while the scores are computed, and the next keys while the values are used.
    Warp attention;
    for (int first_key = begin; first_key < end; first_key += KEYS) {
        const int own_key = first_key + warp * BLOCK_TOKENS;
        const bool sees_any = own_rows > 0 && first_key < own_position + 32;
        wait_for_copies<0>();
        __syncthreads();
        copy_page(values + warp * PAGE_BYTES, page + PAGE, end - own_key);
        commit_copies();
        page = page_at(own_key + KEYS);
        Warp::Scores scores = {};
        if (sees_any) Warp::score(scores, own_queries, keys);
        wait_for_copies<0>();
        __syncthreads();
        if (first_key + KEYS < end) copy_page(keys + warp * PAGE_BYTES, page, end - own_key - KEYS);
        commit_copies();
        if (!sees_any) continue;
        if (first_key + KEYS - 1 > own_position) {
#pragma unroll
            for (int i = 0; i < 4; i++) Warp::hide_after(scores, i / 2, i % 2, own_position + i * 8 + lane / 4 - first_key);
        }
        if (MIXED_LAYERS && first_key < first_seen(own_position + 31, reach)) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                Warp::hide_before(scores, i / 2, i % 2, first_seen(own_position + i * 8 + lane / 4, reach) - first_key);
            }
        }
        attention.absorb(scores, values);
    }

    // The results leave through the queries' place, so that each lane stores 16 bytes at a time.
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float scale = 1.0f / sum_over<4>(attention.total[i / 2][i % 2]);
#pragma unroll
        for (int n = 0; n < QUERY_CHUNKS; n++) {
            const float2 sums = attention.sums(i / 2, i % 2, n);
            bf16* row = (bf16*)(own_queries + query_place(i * 8 + lane / 4, 0));
            *(u32*)(row + Warp::column(n)) = pack_bf16(sums.x * scale, sums.y * scale);
        }
    }
    __syncwarp();
    for (int index = lane; index < min(own_rows, 32) * QUERY_CHUNKS; index += 32) {
        const int row = index / QUERY_CHUNKS, chunk = index % QUERY_CHUNKS;
        *(uint4*)(attended + own_start + row * width + chunk * 8) = *(const uint4*)(own_queries + query_place(row, chunk));
    }
    __syncwarp();
}

// The blocks share out the heads of all tiles. With few of them, attend_decode has room to run alongside: it needs
// the memory bus as this needs the tensor cores. Shared memory: 128 queries and 8 pages.
KERNEL(attend_prefill, THREADS, 2, bf16* attended, const u16* queries, const Cached* cache, int kv_heads,
       const Tile* tiles, int tile_count, const u32* tables, int reach) {
    // In this order, the next kernel knows from its start that the queries and the cache are written.
    wait_for_inputs();
    let_next_kernel_start();
    const int heads = kv_heads * GROUP;
    for (int work = blockIdx.x; work < tile_count * heads; work += gridDim.x) {
        attend_tile(attended, queries, cache, kv_heads, tiles[work / heads], work % heads, tables, reach);
    }
}

// Up to 16 / GROUP consecutive rows against the keys `begin..end`, which all of them share. Each row's
// result is its partial number `part`. A split with no rows is padding.
struct alignas(16) Split {
    int first_row, rows, begin, end, table, part;
};

// Each warp streams every fourth block on its own. Grid: (KV heads, splits). Shared memory: 16 queries, and two
// pages for each stage of each warp.
KERNEL(attend_decode, THREADS, 3 + FP8, float* partials, float* log_totals, const u16* queries, const Cached* cache,
       const Split* splits, const u32* tables, const int* positions, const int* first_partials, int reach,
       int follows_prefill) {
    constexpr int STAGES = 2 + FP8, STRIDE = WARPS * BLOCK_TOKENS, WARP_BYTES = STAGES * 2 * PAGE_BYTES;
    typedef Attention<1, BLOCK_TOKENS> Warp;
    __shared__ float tops[WARPS][16], totals[WARPS][16];
    let_next_kernel_start();
    const Split split = splits[blockIdx.y];
    // It needs nothing from attend_prefill, but what comes after does, so the last block must outlast that.
    if (follows_prefill && blockIdx.x + 1 == gridDim.x && blockIdx.y + 1 == gridDim.y) wait_for_inputs();
    if (split.rows == 0) return;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, kv_head = blockIdx.x, heads = gridDim.x * GROUP;
    // The keys that no row sees are passed over.
    int unseen = MIXED_LAYERS ? split.end : 0;
    for (int row = 0; MIXED_LAYERS && row < split.rows; row++) unseen = min(unseen, first_seen(positions[split.first_row + row], reach));
    const int begin = MIXED_LAYERS && unseen > split.begin ? unseen / BLOCK_TOKENS * BLOCK_TOKENS : split.begin;
    const int count = split.rows * GROUP, own_begin = begin + warp * BLOCK_TOKENS;
    const char* shared_queries = dynamic_shared() + WARPS * WARP_BYTES;
    const u32 own_stages = shared_address(dynamic_shared()) + warp * WARP_BYTES;
    const auto page_at = [&](int position) {
        return cache + key_page(tables[split.table + min(position, split.end - 1) / BLOCK_TOKENS], kv_head, gridDim.x);
    };
    const auto start_copy = [&](int stage, int position, const Cached* page) {
        if (position < split.end) {
            copy_page(own_stages + stage * 2 * PAGE_BYTES, page, split.end - position);
            copy_page(own_stages + (stage * 2 + 1) * PAGE_BYTES, page + PAGE, split.end - position);
        }
        commit_copies();
    };
    int first_visible[2], last_visible[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int query = min(half * 8 + lane / 4, count - 1);
        first_visible[half] = first_seen(positions[split.first_row + query / GROUP], reach);
        last_visible[half] = min(positions[split.first_row + query / GROUP], split.end - 1);
    }
    const Cached* first_pages[STAGES];
#pragma unroll
    for (int stage = 0; stage < STAGES; stage++) {
        first_pages[stage] = page_at(own_begin + stage * STRIDE);
        if (lane == 0 && own_begin + stage * STRIDE < split.end) {
            prefetch_range_to_l2(first_pages[stage], 2 * PAGE * sizeof(Cached));
        }
    }

    if (!follows_prefill) wait_for_inputs();
    for (int index = threadIdx.x; index < 16 * QUERY_CHUNKS; index += THREADS) {
        const int row = index / QUERY_CHUNKS, query = min(row, count - 1), chunk = index % QUERY_CHUNKS;
        const u64 vector = (u64)(split.first_row + query / GROUP) * heads + kv_head * GROUP + query % GROUP;
        const u16* from = queries + vector * HEAD_DIM + chunk * 8;
        copy_async(shared_address(shared_queries) + query_place(row, chunk), from, row < count);
    }
    commit_copies();
#pragma unroll
    for (int stage = 0; stage < STAGES; stage++) start_copy(stage, own_begin + stage * STRIDE, first_pages[stage]);
    wait_for_copies<STAGES>();
    __syncthreads();

    Warp attention;
    for (int position = own_begin, stage = 0; position < split.end; position += STRIDE, stage = (stage + 1) % STAGES) {
        const Cached* later_page = page_at(position + STAGES * STRIDE);
        wait_for_copies<STAGES - 1>();
        __syncwarp();
        Warp::Scores scores = {};
        Warp::score(scores, shared_queries, own_stages + stage * 2 * PAGE_BYTES);
        Warp::hide_after(scores, 0, 0, last_visible[0] - position);
        Warp::hide_after(scores, 0, 1, last_visible[1] - position);
        if (MIXED_LAYERS) {
            Warp::hide_before(scores, 0, 0, first_visible[0] - position);
            Warp::hide_before(scores, 0, 1, first_visible[1] - position);
        }
        attention.absorb(scores, own_stages + (stage * 2 + 1) * PAGE_BYTES);
        __syncwarp();
        start_copy(stage, position + STAGES * STRIDE, later_page);
    }

    // Each warp leaves its sums where its pages were, and the block joins them.
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int query = half * 8 + lane / 4;
        const float total = sum_over<4>(attention.total[0][half]);
        if (query >= count) continue;
        if (lane % 4 == 0) tops[warp][query] = attention.top[0][half], totals[warp][query] = total;
        float* sums = (float*)(dynamic_shared() + warp * WARP_BYTES) + query * HEAD_DIM;
#pragma unroll
        for (int n = 0; n < QUERY_CHUNKS; n++) *(float2*)(sums + Warp::column(n)) = attention.sums(0, half, n);
    }
    __syncthreads();
    for (int index = threadIdx.x; index < count * HEAD_DIM; index += THREADS) {
        const int query = index / HEAD_DIM;
        float top = NO_SCORE, total = 0.0f, sum = 0.0f;
#pragma unroll
        for (int w = 0; w < WARPS; w++) top = fmaxf(top, tops[w][query]);
#pragma unroll
        for (int w = 0; w < WARPS; w++) {
            const float weight = fast_exp2(tops[w][query] - top);
            total += weight * totals[w][query];
            sum += weight * ((const float*)(dynamic_shared() + w * WARP_BYTES))[index];
        }
        const int partial = first_partials[split.first_row + query / GROUP] + split.part;
        const u64 vector = (u64)partial * heads + kv_head * GROUP + query % GROUP;
        partials[vector * HEAD_DIM + index % HEAD_DIM] = total > 0.0f ? sum / total : 0.0f;
        if (index % HEAD_DIM == 0) log_totals[vector] = total > 0.0f ? top + log2f(total) : NO_SCORE;
    }
}

// A row whose attention was split.
struct alignas(16) Join {
    int row, first_partial, parts;
};

// Grid: (heads * HEAD_DIM / 2 / THREADS, rows).
KERNEL(join_splits, THREADS, 1, bf16* attended, const float* partials, const float* log_totals, const Join* joins,
       int heads) {
    constexpr int AT_ONCE = 8;
    let_next_kernel_start();
    const Join join = joins[blockIdx.y];
    const int column = (blockIdx.x * THREADS + threadIdx.x) * 2;
    wait_for_inputs();
    if (column >= heads * HEAD_DIM) return;
    float top = NO_SCORE, total = 0.0f;
    float2 sum{};
    for (int first = 0; first < join.parts; first += AT_ONCE) {
        float logs[AT_ONCE];
        float2 values[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const u64 partial = join.first_partial + first + i;
            logs[i] = minus_infinity(), values[i] = float2{};
            if (first + i < join.parts) {
                logs[i] = log_totals[partial * heads + column / HEAD_DIM];
                values[i] = *(const float2*)(partials + partial * heads * HEAD_DIM + column);
            }
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const float highest = fmaxf(top, logs[i]);
            const float shrink = fast_exp2(top - highest), weight = fast_exp2(logs[i] - highest);
            top = highest;
            total = total * shrink + weight;
            sum = float2{sum.x * shrink + values[i].x * weight, sum.y * shrink + values[i].y * weight};
        }
    }
    *(u32*)(attended + (u64)join.row * heads * HEAD_DIM + column) = pack_bf16(sum.x / total, sum.y / total);
}
