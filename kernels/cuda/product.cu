// Products with a few rows, where reading the weights is all that matters. Each kernel also does
// whatever follows its product.
//
// A band is 8 pairs of weight rows, chosen so that a pair is what the ending needs together: a gate and its up, or
// the two halves of a RoPE turn. A block's warps split the columns. With weights of 8 bits or fewer it takes several
// bands, so that all blocks run at once, each waits for its inputs once, and an input serves every band.
//
// RMSNorm has no kernel here. The product that changes the residual writes it times the gains, and
// its share of the sum of squares; the next product scales its own results by the root of that sum.
#include "layer.cuh"

constexpr int WARPS = 8, THREADS = WARPS * 32;
// In a step a warp takes 128 columns of a band. A lane takes PARTS times 16 bytes of each row of its pair.
constexpr int WARP_COLUMNS = 128, STRIDE = WARPS * WARP_COLUMNS, PARTS = BITS / 4, PART_COLUMNS = 128 / BITS;
constexpr bool HAS_GROUPS = BITS < 16 && !FP8;
// The steps of a band that are on their way at once.
constexpr int DEPTH = BITS == 16 ? 2 : BITS == 8 ? 3 : 4;
constexpr int STEP_BYTES = THREADS * 2 * (PARTS * 16 + (HAS_GROUPS ? 4 : 0));

struct Operands {
    const char* weights;
    // One for each group; or at fp8, one float.
    const bf16* scales;
    const bf16* input;
    // [row][columns / 16], or null when the input needs no scaling.
    const float* squares;
    int rows;
    int columns;
    int bands;
    float epsilon;
    // What the next product reads first.
    const char* upcoming;
    u32 upcoming_bytes;
};

DEVICE int warp_column() { return threadIdx.x / 32 * WARP_COLUMNS; }

// The tensor core sees the columns out of order, but alike on both sides.
DEVICE int lane_column(int part) { return warp_column() + (part * 4 + threadIdx.x % 4) * PART_COLUMNS; }

template <int TILES>
struct Inputs {
    uint4 values[TILES][4] = {};

    DEVICE Inputs(const Operands& in, int step) {
#pragma unroll
        for (int i = 0; i < 4 * TILES; i++) {
            const int row = (blockIdx.x * TILES + i / 4) * 8 + threadIdx.x % 32 / 4;
            const int column = step * STRIDE + lane_column(i % 4 * PARTS / 4) + i % (4 / PARTS) * 8;
            const bf16* from = in.input + row * in.columns + column;
            if (row < in.rows && column < in.columns) values[i / 4][i % 4] = *(const uint4*)from;
        }
    }
};

// The weights come through a ring in shared memory, band after band and then step after step. Each lane has places
// of its own, and so needs no barrier. The ring fills while the kernel before this one still runs.
template <typename Ending>
struct Ring {
    const Operands& in;
    const Ending& ending;
    const int first_band, end_band;
    // Of the next request, which goes to the oldest place.
    int band = first_band;
    u32 column = 0, place = 0;

    DEVICE uint4* vector(int half, int part) const {
        return (uint4*)(dynamic_shared() + place) + (half * PARTS + part) * THREADS + threadIdx.x;
    }

    DEVICE u32* scale_pair(int half) const {
        return (u32*)(dynamic_shared() + place) + (8 * PARTS + half) * THREADS + threadIdx.x;
    }

    DEVICE u32 first_group(int of_band, int half) const {
        return ending.weight_row(of_band * 8 + threadIdx.x % 32 / 4, half) * (in.columns / SCALE_GROUP);
    }

    DEVICE void request() {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const u32 group = first_group(band, half) + column / SCALE_GROUP;
            const char* from = in.weights + (u64)group * (SCALE_GROUP * BITS / 8) + lane_column(0) * BITS / 8;
#pragma unroll
            for (int part = 0; part < PARTS; part++) {
                copy_async(shared_address(vector(half, part)), from + part * 64, column + lane_column(part) < in.columns);
            }
            // No copy is as small as one scale, so its neighbour comes too.
            const int own = warp_column() / SCALE_GROUP + threadIdx.x % 4;
            const bf16* pair = in.scales + ((group + own) & ~1u);
            if (HAS_GROUPS) copy_word_async(shared_address(scale_pair(half)), pair, column + own * SCALE_GROUP < in.columns);
        }
        commit_copies();
        place = place + STEP_BYTES == DEPTH * STEP_BYTES ? 0 : place + STEP_BYTES;
        if (++band == end_band) band = first_band, column += STRIDE;
    }

    // Takes the oldest place.
    template <int TILES>
    DEVICE void multiply(float (&sums)[TILES][4], const Inputs<TILES>& inputs) const {
        wait_for_copies<DEPTH - 1>();
        // A band starts on an even row, so where a scale lies in its pair is the same in every band.
        const auto place_in_pair = [&](int half) { return (first_group(first_band, half) + threadIdx.x) % 2 * 0x22 + 0x10; };
        const u32 selector = place_in_pair(0) | (place_in_pair(1) + 0x44) << 8;
        const u32 own_scales = HAS_GROUPS ? __byte_perm(*scale_pair(0), *scale_pair(1), selector) : 0;
        // Two chains of sums, so that a product need not wait for the one before.
        float other[TILES][4] = {};
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            const int in_quad = threadIdx.x % 4, holder = (part * 4 + in_quad) / PARTS;
            u32 scales = own_scales;
            if (HAS_GROUPS && PARTS > 1) scales = __shfl_xor_sync(ALL_LANES, own_scales, in_quad ^ holder);
            u32 first[PART_COLUMNS / 2], second[PART_COLUMNS / 2];
            widen<BITS>(first, *vector(0, part), scales);
            widen<BITS>(second, *vector(1, part), scales >> 16);
#pragma unroll
            for (int k = 0; k < PART_COLUMNS / 4; k++) {
                const u32 a[4] = {first[2 * k], second[2 * k], first[2 * k + 1], second[2 * k + 1]};
#pragma unroll
                for (int tile = 0; tile < TILES; tile++) {
                    const uint4 b = inputs.values[tile][part * 4 / PARTS + k / 2];
                    mma(TILES == 1 && k % 2 ? other[tile] : sums[tile], a, k % 2 ? b.z : b.x, k % 2 ? b.w : b.y);
                }
            }
        }
        if (TILES == 1) for (int i = 0; i < 4; i++) sums[0][i] += other[0][i];
    }
};

// Keeps the memory bus busy while this kernel ends and the next one starts.
DEVICE void prefetch_upcoming(const Operands& in) {
    const u32 share = in.upcoming_bytes / (gridDim.y * WARPS) / 128 * 128;
    if (threadIdx.x % 32 == 0 && blockIdx.x == 0 && share > 0) {
        prefetch_range_to_l2(in.upcoming + (blockIdx.y * WARPS + threadIdx.x / 32) * share, share);
    }
}

DEVICE float norm_scale(const Operands& in, int row) {
    if (!in.squares) return 1.0f;
    const int parts = in.columns / 16;
    float sum = 0.0f;
#pragma unroll
    for (int i = 0; i < MOST_HIDDEN / 16 / 32; i++) {
        const int part = i * 32 + threadIdx.x % 32;
        sum += part < parts ? in.squares[row * parts + part] : 0.0f;
    }
    return rsqrtf(sum_over<32>(sum) / in.columns + in.epsilon);
}

// Grid: (rows / (8 * TILES), shares of the bands). Blocks with the same weights are neighbours, and meet in L2.
// Shared memory: the ring, then the partial sums.
template <int TILES, typename Ending>
DEVICE void product(const Operands in, Ending ending) {
    constexpr int ROWS = 8 * TILES;
    __shared__ float row_scale[ROWS];

    let_next_kernel_start();
    const int warp = threadIdx.x / 32, quad = threadIdx.x % 32 / 4, in_quad = threadIdx.x % 4;
    const int first_band = blockIdx.y * in.bands / gridDim.y, end_band = (blockIdx.y + 1) * in.bands / gridDim.y;
    const int bands = end_band - first_band, first_row = blockIdx.x * ROWS, rows = min(in.rows - first_row, ROWS);
    Ring<Ending> ring{in, ending, first_band, end_band};
#pragma unroll 1
    for (int i = 0; i < DEPTH; i++) ring.request();
    const float weight_scale = HAS_GROUPS ? WIDENED_UNIT : BITS == 8 ? *(const float*)in.scales : 1.0f;

    wait_for_inputs();
    Inputs<TILES> inputs(in, 0);
    // Results are numbered by row, and then by pair.
    const int pairs = 8 * bands, results = rows * pairs;
    const auto prepare = [&](int result) {
        if (result < results) ending.prepare(first_row + result / pairs, first_band * 8 + result % pairs);
    };
    prepare(threadIdx.x);
    for (int row = WARPS - 1 - warp; row < rows; row += WARPS) {
        const float scale = norm_scale(in, first_row + row);
        if (threadIdx.x % 32 == 0) row_scale[row] = scale * weight_scale;
    }

    // In registers the sums would need the loop over bands unrolled, and a kernel this short is slow to fetch long code.
    const int row_pairs = (rows + 1) / 2;
    float4* const partials = (float4*)(dynamic_shared() + DEPTH * STEP_BYTES);
    const auto partial = [&](int band, int of_warp, int pair, int row_pair) {
        return partials + ((band * WARPS + of_warp) * 8 + pair) * row_pairs + row_pair;
    };
    float4* const own_sums = partial(0, warp, quad, in_quad);
    const int steps = (in.columns + STRIDE - 1) / STRIDE, last_request = steps - min(steps, (DEPTH + bands - 1) / bands);
    for (int step = 0; step < steps; step++) {
        const Inputs<TILES> next(in, step + 1);
        if (step == last_request) prefetch_upcoming(in);
        float4* kept = own_sums;
#pragma unroll 1
        for (int band = 0; band < bands; band++, kept += WARPS * 8 * row_pairs) {
            float sums[TILES][4];
#pragma unroll
            for (int tile = 0; tile < TILES; tile++) {
                const float4 before = step > 0 && 4 * tile + in_quad < row_pairs ? kept[4 * tile] : float4{};
                sums[tile][0] = before.x, sums[tile][1] = before.y, sums[tile][2] = before.z, sums[tile][3] = before.w;
            }
            ring.multiply(sums, inputs);
            ring.request();
#pragma unroll
            for (int tile = 0; tile < TILES; tile++) {
                const float4 after{sums[tile][0], sums[tile][1], sums[tile][2], sums[tile][3]};
                if (4 * tile + in_quad < row_pairs) kept[4 * tile] = after;
            }
        }
        inputs = next;
    }
    wait_for_copies<0>();
    __syncthreads();

    // Whole warps go on, since an ending may sum over lanes.
    for (int result = threadIdx.x; result / 32 * 32 < results; result += THREADS) {
        if (result >= THREADS) prepare(result);
        const int row = min(result / pairs, rows - 1), pair = result % pairs;
        float first = 0.0f, second = 0.0f;
#pragma unroll
        for (int w = 0; w < WARPS; w++) {
            const float* from = &partial(pair / 8, w, pair % 8, row / 2)->x + row % 2;
            first += from[0], second += from[2];
        }
        const float scale = row_scale[row];
        ending.finish(result < results, first_row + row, first_band * 8 + pair, first * scale, second * scale);
    }
}

// An ending chooses the pairs, loads what it needs while the weights stream in, and stores the results.

struct RopeStore {
    Heads heads;
    const u32* slots;
    const float2* turns;
    u32 slot = 0;
    float2 turn = {};

    DEVICE int weight_row(int pair, int half) const {
        return pair / ROPE_PAIRS * HEAD_DIM + pair % ROPE_PAIRS + half * ROPE_PAIRS;
    }
    DEVICE void prepare(int row, int pair) {
        slot = slots[row];
        turn = heads.is_value(pair / ROPE_PAIRS) ? float2{1.0f, 0.0f} : turns[row * ROPE_PAIRS + pair % ROPE_PAIRS];
    }
    DEVICE void finish(bool valid, int row, int pair, float first, float second) const {
        if (!valid) return;
        const int head = pair / ROPE_PAIRS;
        const float2 turned = rotate(first, second, turn, heads.scale(head));
        if (heads.is_query(head)) {
            u16* to = heads.query(row, head) + pair % ROPE_PAIRS;
            to[0] = pack_query(turned.x, 0.0f), to[ROPE_PAIRS] = pack_query(turned.y, 0.0f);
        } else {
            Cached* to = heads.cached(slot, head) + pair % ROPE_PAIRS;
            to[0] = to_cached(turned.x), to[ROPE_PAIRS] = to_cached(turned.y);
        }
    }
};

struct AddResidual {
    int bands;
    float2* residual;
    u32* gained;
    float* squares;
    const float2* gains;
    float2 before = {}, gain = {};

    DEVICE int weight_row(int pair, int half) const { return 2 * pair + half; }
    DEVICE void prepare(int row, int pair) { before = residual[row * bands * 8 + pair], gain = gains[pair]; }
    DEVICE void finish(bool valid, int row, int pair, float first, float second) const {
        const float2 after{before.x + first, before.y + second};
        const float share = sum_over<8>(after.x * after.x + after.y * after.y);
        if (!valid) return;
        residual[row * bands * 8 + pair] = after;
        gained[row * bands * 8 + pair] = pack_bf16(after.x * gain.x, after.y * gain.y);
        if (pair % 8 == 0) squares[row * bands + pair / 8] = share;
    }
};

struct Swiglu {
    int bands;
    bf16* activated;

    DEVICE int weight_row(int pair, int half) const { return pair + half * bands * 8; }
    DEVICE void prepare(int, int) {}
    DEVICE void finish(bool valid, int row, int pair, float gate, float up) const {
        if (valid) activated[row * bands * 8 + pair] = to_bf16(gated(gate, up));
    }
};

struct Logits {
    int bands;
    float2* logits;

    DEVICE int weight_row(int pair, int half) const { return 2 * pair + half; }
    DEVICE void prepare(int, int) {}
    DEVICE void finish(bool valid, int row, int pair, float first, float second) const {
        if (valid) logits[row * bands * 8 + pair] = float2{first, second};
    }
};

#define OPERANDS                                                                                                   \
    const char *weights, const bf16 *scales, const bf16 *input, const float *squares, int rows, int columns, int bands, \
        float epsilon, const char *upcoming, u32 upcoming_bytes
#define IN Operands{weights, scales, input, squares, rows, columns, bands, epsilon, upcoming, upcoming_bytes}
// One block of this kernel, and one of the next.
constexpr int RESIDENT = 2;
#define PRODUCTS(ROWS)                                                                                         \
    KERNEL(product_qkv_##ROWS, THREADS, RESIDENT, OPERANDS, u16* queries, Cached* cache, int kv_heads,         \
           const u32* slots, const float2* turns) {                                                            \
        product<ROWS / 8>(IN, RopeStore{Heads{queries, cache, kv_heads}, slots, turns});                       \
    }                                                                                                          \
    KERNEL(product_residual_##ROWS, THREADS, RESIDENT, OPERANDS, float2* residual, u32* gained,                \
           float* new_squares, const float2* gains) {                                                          \
        product<ROWS / 8>(IN, AddResidual{bands, residual, gained, new_squares, gains});                       \
    }                                                                                                          \
    KERNEL(product_swiglu_##ROWS, THREADS, RESIDENT, OPERANDS, bf16* activated) {                              \
        product<ROWS / 8>(IN, Swiglu{bands, activated});                                                       \
    }                                                                                                          \
    KERNEL(product_logits_##ROWS, THREADS, RESIDENT, OPERANDS, float2* logits) {                               \
        product<ROWS / 8>(IN, Logits{bands, logits});                                                          \
    }

PRODUCTS(8)
PRODUCTS(16)

#if MIXED_LAYERS
// For what needs more of a row than a block has: the norm of a head, or the sum over experts.
struct Store {
    int bands;
    u32* out;

    DEVICE int weight_row(int pair, int half) const { return 2 * pair + half; }
    DEVICE void prepare(int, int) {}
    DEVICE void finish(bool valid, int row, int pair, float first, float second) const {
        if (valid) out[row * bands * 8 + pair] = pack_bf16(first, second);
    }
};

KERNEL(product_store_8, THREADS, RESIDENT, OPERANDS, u32* out) { product<1>(IN, Store{bands, out}); }
KERNEL(product_store_16, THREADS, RESIDENT, OPERANDS, u32* out) { product<2>(IN, Store{bands, out}); }

// Each tile of rows meets its own expert's weights, which cannot be fetched until the tiles are known.
// Grid: (tiles, shares of an expert's bands).
template <typename Ending>
DEVICE void expert_product(Operands in, const ExpertTile* tiles, Ending ending) {
    wait_for_inputs();
    const ExpertTile tile = tiles[blockIdx.x];
    if (tile.rows == 0) return;
    const u64 before = (u64)tile.expert * in.bands * 16 * in.columns;
    in.weights += before * BITS / 8, in.rows = blockIdx.x * EXPERT_TILE + tile.rows;
    if (HAS_GROUPS) in.scales += before / SCALE_GROUP;
    product<EXPERT_TILE / 8>(in, ending);
}

KERNEL(expert_swiglu, THREADS, RESIDENT, OPERANDS, const ExpertTile* tiles, bf16* activated) {
    expert_product(IN, tiles, Swiglu{bands, activated});
}
KERNEL(expert_down, THREADS, RESIDENT, OPERANDS, const ExpertTile* tiles, u32* out) {
    expert_product(IN, tiles, Store{bands, out});
}
#endif
