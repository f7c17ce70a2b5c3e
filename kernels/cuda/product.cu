// Products with a few rows, where reading the weights is all that matters. Each kernel also does
// whatever follows its product.
//
// A block takes 8 pairs of weight rows, chosen so that a pair is what the ending needs together: a
// gate and its up, or the two halves of a RoPE turn. Its warps split the columns.
//
// RMSNorm has no kernel here. The product that changes the residual writes it times the gains, and
// its share of the sum of squares; the next product scales its own results by the root of that sum.
#include "layer.cuh"

constexpr int WARPS = 8, THREADS = WARPS * 32;
// The steps of weights that are on their way at once.
constexpr int DEPTH = 4;
// The registers for inputs that are loaded early, in steps of bf16 weights.
constexpr int AHEAD = 4;

struct Operands {
    const char* weights;
    const bf16* scales;
    const bf16* input;
    // [row][columns / 16], or null when the input needs no scaling.
    const float* squares;
    int rows;
    int columns;
    float epsilon;
};

// In a step along the columns a lane takes 16 bytes of each row of its pair, and the same columns of
// its input rows. The tensor core then sees the columns out of order, but alike on both sides.
//
// The weights come through a ring in shared memory, in which each lane has places of its own and so
// needs no barrier. The ring fills while the kernel before this one still runs.
template <int WEIGHT_BITS, int TILES>
struct Lane {
    static constexpr int COLUMNS = 128 / WEIGHT_BITS, STRIDE = WARPS * 4 * COLUMNS, STEP_BYTES = WARPS * 4 * 16;
    // The steps whose inputs fit the registers that can be spared.
    static constexpr int BATCH = TILES * COLUMNS >= 8 * AHEAD ? 1 : 8 * AHEAD / (TILES * COLUMNS);

    struct Inputs {
        uint4 values[BATCH][TILES][COLUMNS / 8];
        bf16 scales[BATCH][2];
    };

    const char* weights[2];
    const bf16* scales[2];
    const bf16* input[TILES];
    // The steps that lie within the matrix, and the same for each input row.
    int steps, input_steps[TILES];
    uint4* ring;

    DEVICE Lane(const Operands& in, int first_row, int second_row) {
        const int column = (threadIdx.x / 32 * 4 + threadIdx.x % 4) * COLUMNS;
        steps = (in.columns - column + STRIDE - 1) / STRIDE;
        ring = (uint4*)dynamic_shared() + threadIdx.x;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const u64 index = (u64)(half ? second_row : first_row) * in.columns + column;
            weights[half] = in.weights + index * WEIGHT_BITS / 8;
            scales[half] = in.scales + index / SCALE_GROUP;
        }
#pragma unroll
        for (int tile = 0; tile < TILES; tile++) {
            const int row = (blockIdx.x * TILES + tile) * 8 + threadIdx.x % 32 / 4;
            input[tile] = in.input + row * in.columns + column;
            input_steps[tile] = row < in.rows ? steps : 0;
        }
    }

    DEVICE uint4* place(u32 step, int half) const { return ring + (step % DEPTH * 2 + half) * THREADS; }

    DEVICE void request_weights(int step) const {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            copy_async(shared_address(place(step, half)), weights[half] + step * STEP_BYTES, step < steps);
            if (WEIGHT_BITS < 16 && step < steps) prefetch_to_l2(scales[half] + step * (STRIDE / SCALE_GROUP));
        }
        commit_copies();
    }

    DEVICE Inputs load_inputs(int first_step) const {
        Inputs loaded = {};
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const int step = first_step + i;
#pragma unroll
            for (int half = 0; half < 2; half++) {
                if (WEIGHT_BITS < 16 && step < steps) loaded.scales[i][half] = scales[half][step * (STRIDE / SCALE_GROUP)];
            }
#pragma unroll
            for (int tile = 0; tile < TILES; tile++) {
#pragma unroll
                for (int part = 0; part < COLUMNS / 8; part++) {
                    if (step < input_steps[tile]) loaded.values[i][tile][part] = ((const uint4*)(input[tile] + step * STRIDE))[part];
                }
            }
        }
        return loaded;
    }

    DEVICE void multiply(float (&sums)[TILES][4], const Inputs& inputs, int first_step) const {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            u32 first[COLUMNS / 2], second[COLUMNS / 2];
            wait_for_copies<DEPTH - 1>();
            widen<WEIGHT_BITS>(first, *place(first_step + i, 0), inputs.scales[i][0]);
            widen<WEIGHT_BITS>(second, *place(first_step + i, 1), inputs.scales[i][1]);
#pragma unroll
            for (int k = 0; k < COLUMNS / 4; k++) {
                const u32 a[4] = {first[2 * k], second[2 * k], first[2 * k + 1], second[2 * k + 1]};
#pragma unroll
                for (int tile = 0; tile < TILES; tile++) {
                    const uint4 b = inputs.values[i][tile][k / 2];
                    mma(sums[tile], a, k % 2 ? b.z : b.x, k % 2 ? b.w : b.y);
                }
            }
            request_weights(first_step + i + DEPTH);
        }
    }
};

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

// Grid: (rows / (8 * TILES), pairs / 8). Blocks with the same weights are neighbours, and meet in L2.
template <int WEIGHT_BITS, int TILES, typename Ending>
DEVICE void product(const Operands in, Ending ending) {
    typedef Lane<WEIGHT_BITS, TILES> Own;
    constexpr int ROWS = 8 * TILES;
    __shared__ float partial[WARPS][2][ROWS][8];
    __shared__ float row_scale[ROWS];

    let_next_kernel_start();
    const int warp = threadIdx.x / 32, quad = threadIdx.x % 32 / 4, in_quad = threadIdx.x % 4;
    const int first_row = blockIdx.x * ROWS, pair = blockIdx.y * 8 + quad;
    const Own lane(in, ending.weight_row(pair, 0), ending.weight_row(pair, 1));
#pragma unroll
    for (int step = 0; step < DEPTH; step++) lane.request_weights(step);

    wait_for_inputs();
    typename Own::Inputs inputs = lane.load_inputs(0);
    const int own_row = threadIdx.x / 8, own_pair = threadIdx.x % 8;
    const bool has_result = own_row < ROWS && first_row + own_row < in.rows;
    if (has_result) ending.prepare(first_row + own_row, blockIdx.y * 8 + own_pair);
    for (int row = WARPS - 1 - warp; row < ROWS && first_row + row < in.rows; row += WARPS) {
        const float scale = norm_scale(in, first_row + row);
        if (threadIdx.x % 32 == 0) row_scale[row] = scale;
    }

    float sums[TILES][4] = {};
#pragma unroll 2
    for (int step = 0; step * Own::STRIDE < in.columns; step += Own::BATCH) {
        const typename Own::Inputs next = lane.load_inputs(step + Own::BATCH);
        lane.multiply(sums, inputs, step);
        inputs = next;
    }
    wait_for_copies<0>();
#pragma unroll
    for (int tile = 0; tile < TILES; tile++) {
#pragma unroll
        for (int i = 0; i < 4; i++) partial[warp][i / 2][tile * 8 + in_quad * 2 + i % 2][quad] = sums[tile][i];
    }
    __syncthreads();

    if (own_row >= ROWS) return;
    float first = 0.0f, second = 0.0f;
#pragma unroll
    for (int w = 0; w < WARPS; w++) {
        first += partial[w][0][own_row][own_pair];
        second += partial[w][1][own_row][own_pair];
    }
    const float scale = has_result ? row_scale[own_row] : 0.0f;
    ending.finish(has_result, first_row + own_row, blockIdx.y * 8 + own_pair, first * scale, second * scale);
}

// An ending chooses the pairs, loads what it needs while the weights stream in, and stores the results.

struct RopeStore {
    Heads heads;
    const u32* slots;
    const float2* turns;
    u32 slot = 0;
    float2 turn = {1.0f, 0.0f};

    DEVICE int weight_row(int pair, int half) const {
        return pair / ROPE_PAIRS * HEAD_DIM + pair % ROPE_PAIRS + half * ROPE_PAIRS;
    }
    DEVICE void prepare(int row, int pair) {
        slot = slots[row];
        if (!heads.is_value(pair / ROPE_PAIRS)) turn = turns[row * ROPE_PAIRS + pair % ROPE_PAIRS];
    }
    DEVICE void finish(bool valid, int row, int pair, float first, float second) const {
        if (!valid) return;
        const float2 turned = rotate(first, second, turn, heads.scale(pair / ROPE_PAIRS));
        bf16* to = heads.destination(row, slot, pair / ROPE_PAIRS) + pair % ROPE_PAIRS;
        to[0] = to_bf16(turned.x);
        to[ROPE_PAIRS] = to_bf16(turned.y);
    }
};

struct AddResidual {
    float2* residual;
    u32* gained;
    float* squares;
    const float2* gains;
    float2 before = {}, gain = {};

    DEVICE int weight_row(int pair, int half) const { return 2 * pair + half; }
    DEVICE void prepare(int row, int pair) { before = residual[row * gridDim.y * 8 + pair], gain = gains[pair]; }
    DEVICE void finish(bool valid, int row, int pair, float first, float second) const {
        const float2 after{before.x + first, before.y + second};
        const float share = sum_over<8>(after.x * after.x + after.y * after.y);
        if (!valid) return;
        residual[row * gridDim.y * 8 + pair] = after;
        gained[row * gridDim.y * 8 + pair] = pack_bf16(after.x * gain.x, after.y * gain.y);
        if (pair % 8 == 0) squares[row * gridDim.y + blockIdx.y] = share;
    }
};

struct Swiglu {
    bf16* activated;

    DEVICE int weight_row(int pair, int half) const { return pair + half * gridDim.y * 8; }
    DEVICE void prepare(int, int) {}
    DEVICE void finish(bool valid, int row, int pair, float gate, float up) const {
        if (valid) activated[row * gridDim.y * 8 + pair] = to_bf16(gated(gate, up));
    }
};

struct Logits {
    float2* logits;

    DEVICE int weight_row(int pair, int half) const { return 2 * pair + half; }
    DEVICE void prepare(int, int) {}
    DEVICE void finish(bool valid, int row, int pair, float first, float second) const {
        if (valid) logits[row * gridDim.y * 8 + pair] = float2{first, second};
    }
};

#define OPERANDS \
    const char *weights, const bf16 *scales, const bf16 *input, const float *squares, int rows, int columns, float epsilon
#define IN Operands{weights, scales, input, squares, rows, columns, epsilon}
// Quantised weights meet more inputs in a step, which takes more registers.
#define RESIDENT(ROWS) (ROWS > BITS ? 2 : 3)
#define PRODUCTS(ROWS)                                                                                            \
    KERNEL(product_qkv_##ROWS, THREADS, RESIDENT(ROWS), OPERANDS, bf16* queries, bf16* cache, int kv_heads,       \
           const u32* slots, const float2* turns) {                                                               \
        product<BITS, ROWS / 8>(IN, RopeStore{Heads{queries, cache, kv_heads}, slots, turns});                    \
    }                                                                                                             \
    KERNEL(product_residual_##ROWS, THREADS, RESIDENT(ROWS), OPERANDS, float2* residual, u32* gained,             \
           float* new_squares, const float2* gains) {                                                             \
        product<BITS, ROWS / 8>(IN, AddResidual{residual, gained, new_squares, gains});                           \
    }                                                                                                             \
    KERNEL(product_swiglu_##ROWS, THREADS, RESIDENT(ROWS), OPERANDS, bf16* activated) {                           \
        product<BITS, ROWS / 8>(IN, Swiglu{activated});                                                           \
    }                                                                                                             \
    KERNEL(product_logits_##ROWS, THREADS, RESIDENT(ROWS), OPERANDS, float2* logits) {                            \
        product<BITS, ROWS / 8>(IN, Logits{logits});                                                              \
    }

PRODUCTS(8)
PRODUCTS(16)

#if MIXED_LAYERS
// For what needs more of a row than a block has: the norm of a head, or the sum over experts.
struct Store {
    u32* out;

    DEVICE int weight_row(int pair, int half) const { return 2 * pair + half; }
    DEVICE void prepare(int, int) {}
    DEVICE void finish(bool valid, int row, int pair, float first, float second) const {
        if (valid) out[row * gridDim.y * 8 + pair] = pack_bf16(first, second);
    }
};

KERNEL(product_store_8, THREADS, RESIDENT(8), OPERANDS, u32* out) { product<BITS, 1>(IN, Store{out}); }
KERNEL(product_store_16, THREADS, RESIDENT(16), OPERANDS, u32* out) { product<BITS, 2>(IN, Store{out}); }

// Each tile of rows meets its own expert's weights, which cannot be fetched until the tiles are known.
// Grid: (tiles, an expert's pairs / 8).
template <typename Ending>
DEVICE void expert_product(Operands in, const ExpertTile* tiles, Ending ending) {
    wait_for_inputs();
    const ExpertTile tile = tiles[blockIdx.x];
    if (tile.rows == 0) return;
    const u64 before = (u64)tile.expert * gridDim.y * 16 * in.columns;
    in.weights += before * BITS / 8, in.scales += before / SCALE_GROUP, in.rows = blockIdx.x * EXPERT_TILE + tile.rows;
    product<BITS, EXPERT_TILE / 8>(in, ending);
}

KERNEL(expert_swiglu, THREADS, RESIDENT(16), OPERANDS, const ExpertTile* tiles, bf16* activated) {
    expert_product(IN, tiles, Swiglu{activated});
}
KERNEL(expert_down, THREADS, RESIDENT(16), OPERANDS, const ExpertTile* tiles, u32* out) {
    expert_product(IN, tiles, Store{out});
}
#endif
