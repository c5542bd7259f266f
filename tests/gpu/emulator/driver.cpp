// A libcuda.so.1 that runs vqtc's kernel source on the CPU. Queued work runs late, and streams take
// turns at random, so an order that vqtc has not asked for does not hold.
//
// EMULATED_DEVICES, EMULATED_MAJOR and EMULATED_BYTES describe the machine. EMULATED_FAULT is
// "tensor cores", "fma", "launch" or "in flight". All are read at each use.
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <list>
#include <memory>
#include <random>

#include "hardware.hpp"

#include "../../../cuda/kernels/kernels.cu"

namespace {

enum {
    Ok = 0,
    Invalid = 1,
    OutOfMemory = 2,
    NoDevice = 100,
    NoContext = 201,
    NotReady = 600,
    Illegal = 700,
    NoResources = 701
};

long setting(const char *name, long otherwise) {
    const char *text = std::getenv(name);
    return text ? std::atol(text) : otherwise;
}

bool planted(const std::string &fault) {
    const char *text = std::getenv("EMULATED_FAULT");
    return text && text == fault;
}

long total_bytes() { return setting("EMULATED_BYTES", 1L << 30); }
int shared_limit() { return (setting("EMULATED_MAJOR", 9) >= 9 ? 227 : 163) << 10; }

// A step gives false if it cannot run yet.
using Stream = std::deque<std::function<bool()>>;
using Event = std::shared_ptr<bool>;

struct Function {
    void (*run)(const launch &);
    int shared_bytes = 48 << 10;
};

#define TILE(name, ...) {#name, {kernel_##name}},
std::map<std::string, Function> functions = {TILE_KERNELS(TILE) HOPPER_TILE_KERNELS(TILE) TILE(
    chains) TILE(compensated_chains) TILE(combine) TILE(copy)};

std::list<Stream> streams(1);  // the first is the default one
std::vector<int> current;  // the stack of contexts, each of which is its device's number plus one
std::minstd_rand turns;
long launches;

Stream &queue_of(Stream *stream) { return uintptr_t(stream) > 2 ? *stream : streams.front(); }
int status() { return !kernel_fault.empty() ? Illegal : current.empty() ? NoContext : Ok; }

void step() {
    Stream &stream = *std::next(streams.begin(), turns() % streams.size());
    if (!stream.empty() && stream.front()()) {
        stream.pop_front();
    }
}

int enqueue(Stream *stream, std::function<void()> work) {
    queue_of(stream).push_back([work] { return work(), true; });
    return status();
}

int allocate(uint64_t *address, size_t bytes, int device) {
    if (device >= 0 && long(memory.held(false) + bytes) > total_bytes()) {
        return OutOfMemory;
    }
    *address = memory.allocate(bytes, device);
    return Ok;
}

}  // namespace

extern "C" {

// For the tests: what is allocated, how many kernels have run, and a GPU that works again.
long emulated_held_bytes() { return memory.held(true); }
long emulated_launches() { return launches; }
void emulated_repair() { kernel_fault.clear(); }

int cuInit(unsigned) { return setting("EMULATED_DEVICES", 1) > 0 ? Ok : NoDevice; }
int cuDeviceGetCount(int *count) { return *count = setting("EMULATED_DEVICES", 1), Ok; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, Ok; }
int cuDeviceGetName(char *name, int bytes, int) {
    return std::snprintf(name, bytes, "emulator"), Ok;
}
int cuDevicePrimaryCtxRetain(uintptr_t *context, int device) { return *context = device + 1, Ok; }
int cuDevicePrimaryCtxRelease_v2(int) { return Ok; }
int cuCtxPushCurrent_v2(uintptr_t context) { return current.push_back(context), Ok; }
int cuCtxPopCurrent_v2(uintptr_t *) { return current.pop_back(), Ok; }
int cuModuleLoadData(void **module, const char *) { return *module = &functions, status(); }
int cuModuleUnload(void *) { return Ok; }

int cuGetErrorString(int code, const char **text) {
    *text = code == Illegal       ? kernel_fault.c_str()
            : code == NoDevice    ? "no device"
            : code == NoResources ? "too many resources"
                                  : "invalid";
    return Ok;
}

int cuDeviceGetAttribute(int *value, int attribute, int) {
    const std::map<int, long> known = {
        {16, 3}, {75, setting("EMULATED_MAJOR", 9)}, {76, 0}, {97, shared_limit()}};
    return *value = known.at(attribute), Ok;
}

int cuModuleGetFunction(Function **function, void *, const char *name) {
    return *function = &functions.at(name), Ok;
}

int cuFuncSetAttribute(Function *function, int, int bytes) {
    function->shared_bytes = bytes;
    return bytes <= shared_limit() ? Ok : Invalid;
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Function *, int, size_t bytes) {
    return *blocks = std::min<size_t>(shared_limit() / (bytes + 1), 2), Ok;
}

int cuLaunchKernel(Function *function, unsigned blocks, unsigned, unsigned, unsigned count,
                   unsigned, unsigned, unsigned shared_bytes, Stream *stream, launch **parameters,
                   void **) {
    static_assert(sizeof(launch) <= 4096);
    if (blocks == 0 || int(shared_bytes) > function->shared_bytes || planted("launch")) {
        return NoResources;
    }
    return enqueue(stream, [=, given = **parameters] {
        fma_differs = planted("fma"), tensor_cores_differ = planted("tensor cores"), launches++;
        require(!planted("in flight"), "a planted fault");
        run_grid(blocks, count, shared_bytes, [&] { function->run(given); });
    });
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    return *total = total_bytes(), *free = *total - memory.held(false), status();
}
int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    return allocate(address, bytes, current.back() - 1);
}
int cuMemHostAlloc(uint64_t *address, size_t bytes, unsigned) {
    return allocate(address, bytes, -1);
}
int cuMemFree_v2(uint64_t address) { return memory.free(address), Ok; }
int cuMemFreeHost(uint64_t address) { return memory.free(address), Ok; }

int cuMemcpyAsync(uint64_t to, uint64_t from, size_t bytes, Stream *stream) {
    return enqueue(stream, [=] {
        char *destination = memory.reach(to, bytes), *source = memory.reach(from, bytes);
        if (require(destination && source, "a copy outside pinned or device memory");
            kernel_fault.empty()) {
            std::memcpy(destination, source, bytes);
        }
    });
}

int cuPointerGetAttributes(unsigned count, const int *attributes, int **values, uint64_t address) {
    int device = -2;
    memory.reach(address, 1, &device);
    const std::map<int, int> known = {{2, std::min(device + 2, 2)}, {8, 0}, {9, device}};
    for (unsigned i = 0; i < count; i++) {
        *values[i] = known.at(attributes[i]);
    }
    return Ok;
}

int cuStreamCreate(Stream **stream, unsigned) {
    return *stream = &streams.emplace_back(), status();
}

int cuStreamSynchronize(Stream *stream) {
    while (!queue_of(stream).empty()) {
        step();
    }
    return status();
}

int cuStreamDestroy_v2(Stream *stream) {
    cuStreamSynchronize(stream);
    streams.remove_if([&](const Stream &other) { return &other == stream; });
    return Ok;
}

int cuEventCreate(Event **event, unsigned) { return *event = new Event(new bool(true)), status(); }
int cuEventDestroy_v2(Event *event) { return delete event, Ok; }

int cuEventRecord(Event *event, Stream *stream) {
    *event = std::make_shared<bool>(false);
    return enqueue(stream, [done = *event] { *done = true; });
}

int cuStreamWaitEvent(Stream *stream, Event *event, unsigned) {
    queue_of(stream).push_back([done = *event] { return *done; });
    return status();
}

int cuEventQuery(Event *event) {
    if (!**event) {
        step();
    }
    return status() != Ok ? status() : **event ? Ok : NotReady;
}

}  // extern "C"
