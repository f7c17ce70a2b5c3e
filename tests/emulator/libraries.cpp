// The calls that the product makes to the driver, NVRTC and cuBLAS, with the rules that NVIDIA's
// documentation sets for them. EMULATOR_* variables describe the machine, and plant faults.
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

#include "device.h"

using emulator::fail;
using std::string;
namespace fs = std::filesystem;

namespace {

typedef std::vector<std::function<void()>> Graph;

struct Card {
    std::map<char*, size_t> allocations;
    size_t used = 0;
};

struct Stream {
    Card* card;
    Graph* capture = nullptr;
};

struct Function {
    const emulator::Kernel* kernel;
    Card* card;
    unsigned shared_limit = 48 << 10;
};

struct LaunchConfig {
    Dim3 grid, block;
    unsigned shared_bytes;
    Stream* stream;
    const int* attributes;
    unsigned attribute_count;
};

struct Program {
    std::map<string, string> files;
    string name, code, log;
};

struct Operation {
    int a_operation = 0;
    const float* a_scale = nullptr;
};

struct Layout {
    int type;
    long rows, columns, stride;
};

Card cards[8];
thread_local Card* current;
std::mutex device;

string text(const char* name) { return getenv(name) ? getenv(name) : ""; }
long number(const char* name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }
long capability() { return number("EMULATOR_CAPABILITY", 90); }
size_t card_bytes() { return number("EMULATOR_MEMORY_MIB", 1024) << 20; }

void require(bool holds, const char* otherwise) {
    if (!holds) fail(otherwise);
}

Card& card() {
    require(current, "no context is current");
    return *current;
}

void require_inside(const void* start, size_t bytes) {
    auto after = card().allocations.upper_bound((char*)start);
    require(after != card().allocations.begin() && (--after, (char*)start + bytes <= after->first + after->second),
            "a range outside this card's allocations");
}

int enqueue(Stream* stream, std::function<void()> work) {
    require(stream->card == &card(), "a stream of another card");
    std::lock_guard lock(device);
    stream->capture ? stream->capture->push_back(work) : work();
    return 0;
}

string read(const fs::path& path) { return (std::ostringstream() << std::ifstream(path).rdbuf()).str(); }

float widen(unsigned short bits) { return __builtin_bit_cast(float, (unsigned)bits << 16); }
float widen(unsigned char bits) { return emulator::widen_fp8(bits); }

template <typename Number>
int multiply(Stream* stream, size_t m, size_t n, size_t k, float alpha, const float* a_scale, const Number* a, size_t lda,
             const Number* b, size_t ldb, void* c, int c_type, size_t ldc) {
    require_inside(a, sizeof *a * m * lda), require_inside(b, sizeof *b * n * ldb), require_inside(c, (c_type ? 2 : 4) * n * ldc);
    if (text("EMULATOR_FAULT_IN") == "cuBLAS") alpha = 1.1f;
    return enqueue(stream, [=] {
        std::vector<float> left(m * lda), right(n * ldb);
        for (size_t i = 0; i < left.size(); i++) left[i] = widen(a[i]);
        for (size_t i = 0; i < right.size(); i++) right[i] = widen(b[i]);
        for (size_t column = 0; column < n; column++) {
            for (size_t row = 0; row < m; row++) {
                float sum = 0;
#pragma omp simd reduction(+ : sum)
                for (size_t i = 0; i < k; i++) sum += left[row * lda + i] * right[column * ldb + i];
                const unsigned bits = __builtin_bit_cast(unsigned, alpha * (a_scale ? *a_scale : 1.0f) * sum);
                if (c_type) ((unsigned short*)c)[column * ldc + row] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
                else ((unsigned*)c)[column * ldc + row] = bits;
            }
        }
    });
}

}  // namespace

extern "C" {

int cuInit(unsigned) { return number("EMULATOR_CARDS", 1) ? 0 : 100; }
int cuDriverGetVersion(int* version) { return *version = number("EMULATOR_DRIVER", 13000), 0; }
int cuDeviceGetCount(int* count) { return *count = number("EMULATOR_CARDS", 1), 0; }
int cuDeviceGet(int* handle, int ordinal) { return *handle = ordinal, 0; }
int cuDeviceGetName(char* name, int size, int ordinal) { return snprintf(name, size, "Emulated GPU %d", ordinal), 0; }

int cuDeviceGetAttribute(int* value, int attribute, int) {
    const std::map<int, long> values{{16, 4}, {18, 0}, {75, capability() / 10}, {76, capability() % 10}};
    return *value = values.at(attribute), 0;
}

int cuDevicePrimaryCtxRetain(Card** context, int ordinal) { return *context = &cards[ordinal], 0; }
int cuDevicePrimaryCtxRelease_v2(int) { return 0; }
int cuCtxSetCurrent(Card* context) { return current = context, 0; }
int cuStreamCreate(Stream** stream, unsigned) { return *stream = new Stream{&card()}, 0; }
int cuStreamDestroy_v2(Stream* stream) { return delete stream, 0; }
int cuStreamSynchronize(Stream* stream) { return require(!stream->capture, "a wait during capture"), 0; }
int cuMemGetInfo_v2(size_t* free, size_t* total) { return *total = card_bytes(), *free = *total - card().used, 0; }
int cuMemHostAlloc(void** memory, size_t bytes, unsigned) { return *memory = malloc(bytes), 0; }
int cuMemFreeHost(void* memory) { return free(memory), 0; }

int cuMemAlloc_v2(char** memory, size_t bytes) {
    if (bytes == 0) return 1;
    if (card().used + bytes > card_bytes()) return 2;
    card().allocations[*memory = emulator::allocate(bytes)] = bytes;
    return card().used += bytes, 0;
}

int cuMemFree_v2(char* memory) {
    const size_t bytes = card().allocations.at(memory);
    emulator::release(memory, bytes);
    card().allocations.erase(memory);
    return card().used -= bytes, 0;
}

int cuMemsetD8Async(char* to, unsigned char value, size_t bytes, Stream* stream) {
    return require_inside(to, bytes), enqueue(stream, [=] { memset(to, value, bytes); });
}

int cuMemcpyHtoDAsync_v2(char* to, const void* from, size_t bytes, Stream* stream) {
    return require_inside(to, bytes), enqueue(stream, [=] { memcpy(to, from, bytes); });
}

int cuMemcpyDtoHAsync_v2(void* to, char* from, size_t bytes, Stream* stream) {
    return require_inside(from, bytes), enqueue(stream, [=] { memcpy(to, from, bytes); });
}

// The "machine code" is the path of a host library.
int cuModuleLoadData(void** module, const char* image) { return (*module = dlopen(image, RTLD_NOW)) ? 0 : 200; }
int cuModuleUnload(void*) { return 0; }

int cuModuleGetFunction(Function** function, void* module, const char* name) {
    *function = new Function{(const emulator::Kernel*)dlsym(module, name), &card()};
    return (*function)->kernel ? 0 : 500;
}

// 99 KB is the least that any card from sm_80 on allows a block.
int cuFuncSetAttribute(Function* function, int attribute, int value) {
    if (attribute == 9) return value >= -1 && value <= 100 ? 0 : 1;
    return attribute == 8 && value <= 99 << 10 ? (function->shared_limit = value, 0) : 1;
}

int cuLaunchKernelEx(const LaunchConfig* pointer, Function* function, void** arguments, void**) {
    const LaunchConfig config = *pointer;
    const emulator::Kernel& kernel = *function->kernel;
    require(function->card == &card(), "a kernel of another card");
    require(config.block.x == kernel.most_threads && config.block.y * config.block.z == 1, "the wrong block size");
    require(config.grid.x > 0 && config.grid.y > 0 && config.grid.y < 65536 && config.grid.z == 1, "an invalid grid");
    require(config.shared_bytes <= function->shared_limit, "more shared memory than was asked for");
    require(config.attribute_count == 0 || (config.attributes[0] == 6 && capability() >= 90), "an unsupported attribute");
    std::vector<unsigned long long> values;
    for (const size_t* size = kernel.argument_sizes; *size; size++) memcpy(&values.emplace_back(), *arguments++, *size);
    return enqueue(config.stream, [=, &kernel]() mutable {
        std::vector<void*> pointers;
        for (auto& value : values) pointers.push_back(&value);
        emulator::run_grid(kernel, config.grid, config.block.x, config.shared_bytes, pointers.data());
    });
}

int cuStreamBeginCapture_v2(Stream* stream, int) { return stream->capture = new Graph, 0; }
int cuStreamEndCapture(Stream* stream, Graph** graph) { return *graph = stream->capture, stream->capture = nullptr, 0; }
int cuGraphInstantiateWithFlags(Graph** runnable, Graph* graph, unsigned long long) { return *runnable = new Graph(*graph), 0; }
int cuGraphDestroy(Graph* graph) { return delete graph, 0; }
int cuGraphExecDestroy(Graph* graph) { return delete graph, 0; }

int cuGraphLaunch(Graph* graph, Stream* stream) {
    if (text("EMULATOR_FAULT_IN") == "graphs") return 0;
    return enqueue(stream, [=] { for (auto& work : *graph) work(); });
}

int nvrtcVersion(int* major, int* minor) { return *major = number("EMULATOR_NVRTC", 13), *minor = 0, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 4, 0; }
int nvrtcGetSupportedArchs(int* capabilities) {
    for (int capability : {80, 86, 89, 90}) *capabilities++ = capability;
    return 0;
}

int nvrtcCreateProgram(Program** made, const char* source, const char* name, int count, char** headers, char** names) {
    Program& program = *(*made = new Program{{{name, source}}, name, "", ""});
    for (int i = 0; i < count; i++) program.files[names[i]] = headers[i];
    for (const char* own : {"ptx.cuh", "device.h"}) program.files[own] = read(fs::path(SOURCES) / own);
    if (const auto file = program.files.find(text("EMULATOR_FAULT_IN")); file != program.files.end()) {
        const size_t at = file->second.find(text("EMULATOR_FAULT_FROM"));
        require(at != string::npos, "no text to plant the fault in");
        file->second.replace(at, text("EMULATOR_FAULT_FROM").size(), text("EMULATOR_FAULT_TO"));
    }
    return 0;
}

int nvrtcCompileProgram(Program* program, int count, const char** options) {
    string flags = " -std=c++17 -O1 -shared -fPIC -w -fno-strict-aliasing -fsanitize=alignment,bounds"
                   " -fsanitize-undefined-trap-on-error -x c++ " + program->name, everything;
    for (int i = 0; i < count; i++) flags += strncmp(options[i], "-D", 2) ? "" : " " + string(options[i]);
    for (const auto& [name, contents] : program->files) everything += contents;
    const fs::path library = fs::path(BUILT) / (std::to_string(std::hash<string>()(flags + everything)) + ".so");
    program->code = library;
    if (fs::exists(library)) return 0;
    const fs::path folder = program->code + "." + std::to_string(gettid());
    fs::create_directories(folder);
    for (const auto& [name, contents] : program->files) std::ofstream(folder / name) << contents;
    const bool compiled = system(("cd '" + folder.string() + "' && c++" + flags + " -x none '" BUILT "/emulator.so' -o out 2>log")
                                     .c_str()) == 0;
    program->log = read(folder / "log");
    if (compiled) fs::rename(folder / "out", library);
    fs::remove_all(folder);
    return compiled ? 0 : 6;
}

int nvrtcGetCUBINSize(Program* program, size_t* size) { return *size = program->code.size() + 1, 0; }
int nvrtcGetCUBIN(Program* program, char* to) { return strcpy(to, program->code.c_str()), 0; }
int nvrtcGetProgramLogSize(Program* program, size_t* size) { return *size = program->log.size() + 1, 0; }
int nvrtcGetProgramLog(Program* program, char* to) { return strcpy(to, program->log.c_str()), 0; }
int nvrtcDestroyProgram(Program** program) { return delete *program, 0; }

int cublasGetProperty(int property, int* value) { return *value = property == 0 ? number("EMULATOR_CUBLAS", 13) : 0, 0; }
int cublasCreate_v2(Stream*** handle) { return *handle = new Stream*(), 0; }
int cublasDestroy_v2(Stream** handle) { return delete handle, 0; }
int cublasSetStream_v2(Stream** handle, Stream* stream) { return *handle = stream, 0; }
int cublasSetWorkspace_v2(Stream**, char* workspace, size_t bytes) { return require_inside(workspace, bytes), 0; }
int cublasSetMathMode(Stream**, int) { return 0; }

// Column-major C = alpha * transpose(A) * B + beta * C, for bf16 (type 14) A and B, and bf16 or f32 (type 0) C.
int cublasGemmEx(Stream** handle, int a_operation, int b_operation, int m, int n, int k, const float* alpha,
                 const unsigned short* a, int a_type, int lda, const unsigned short* b, int b_type, int ldb,
                 const float* beta, void* c, int c_type, int ldc, int compute_type, int) {
    if (lda < k || ldb < k || ldc < m) return 7;
    if (a_operation != 1 || b_operation != 0 || a_type != 14 || b_type != 14 || compute_type != 68 || *beta != 0) return 15;
    return multiply(*handle, m, n, k, *alpha, nullptr, a, lda, b, ldb, c, c_type, ldc);
}

int cublasLtMatmulDescCreate(Operation** made, int compute_type, int scale_type) {
    return *made = new Operation, compute_type == 68 && scale_type == 0 ? 0 : 15;
}

int cublasLtMatmulDescSetAttribute(Operation* operation, int attribute, const void* value, size_t bytes) {
    if (attribute == 3 && bytes == 4) return memcpy(&operation->a_operation, value, bytes), 0;
    if (attribute == 17 && bytes == 8) return memcpy(&operation->a_scale, value, bytes), 0;
    return attribute == 25 && bytes == 1 ? 0 : 7;
}

int cublasLtMatmulDescDestroy(Operation* operation) { return delete operation, 0; }

int cublasLtMatrixLayoutCreate(Layout** made, int type, long rows, long columns, long stride) {
    return *made = new Layout{type, rows, columns, stride}, 0;
}

int cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, 0; }

// The same for fp8 (type 28), whose columns must start on 16 bytes.
int cublasLtMatmul(Stream**, Operation* operation, const float* alpha, const unsigned char* a, Layout* of_a,
                   const unsigned char* b, Layout* of_b, const float* beta, void*, Layout*, void* d, Layout* of_d, void*,
                   char* workspace, size_t bytes, Stream* stream) {
    if (of_a->rows != of_b->rows || of_a->columns != of_d->rows || of_b->columns != of_d->columns) return 7;
    if (operation->a_operation != 1 || of_a->type != 28 || of_b->type != 28 || *beta != 0 || capability() < 89) return 15;
    if ((of_a->stride | of_b->stride | 2 * of_d->stride | (size_t)a | (size_t)b | (size_t)d) % 16) return 15;
    require_inside(workspace, bytes), require_inside(operation->a_scale, 4);
    return multiply(stream, of_d->rows, of_d->columns, of_a->rows, *alpha, operation->a_scale, a, of_a->stride, b,
                    of_b->stride, d, of_d->type, of_d->stride);
}

}  // extern "C"
