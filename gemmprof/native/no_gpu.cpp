// Stands in for the CUDA runtime: it launches nothing, and writes down what it is asked to launch.
// The facts of the GPU that it pretends to have are macros.
#include <cstdio>
#include <cstring>
#include <cuda_runtime_api.h>
#include <map>
#include <string>

#pragma GCC visibility push(default)
static std::map<const void*, std::string> names;
static std::string notes;
static struct { dim3 grid, block; size_t shared; } pushed;

static cudaError_t note(const void* kernel, dim3 grid, dim3 block, size_t shared) {
    notes += names[kernel];
    for (size_t number : {size_t(grid.x), size_t(grid.y), size_t(grid.z), size_t(block.x),
                          size_t(block.y), size_t(block.z), shared})
        notes += " " + std::to_string(number);
    notes += "\n";
    return cudaSuccess;
}

extern "C" {
const char* gemmprof_launches() { return notes.c_str(); }

void** __cudaRegisterFatBinary(void*) {
    static void* handle;
    return &handle;
}
void __cudaRegisterFunction(void**, const char* kernel, char*, const char* name) {
    names[kernel] = name;
}
int __cudaGetKernel(const void** handle, const void* kernel) {
    *handle = kernel;
    return 0;
}
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared) {
    pushed = {grid, block, shared};
    return 0;
}
int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared) {
    *grid = pushed.grid, *block = pushed.block, *shared = pushed.shared;
    return 0;
}

#define LAUNCH(name)                                                                       \
    cudaError_t name(const void* kernel, dim3 grid, dim3 block, void**, size_t shared,     \
                     cudaStream_t) {                                                       \
        return note(kernel, grid, block, shared);                                          \
    }
LAUNCH(__cudaLaunchKernel)
LAUNCH(cudaLaunchKernel)
LAUNCH(cudaLaunchCooperativeKernel)

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* kernel, void**) {
    return note(kernel, launch->gridDim, launch->blockDim, launch->dynamicSmemBytes);
}

cudaError_t cudaGetDevice(int* device) {
    *device = 0;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* facts, int) {
    memset(facts, 0, sizeof *facts);
    facts->major = MAJOR, facts->minor = MINOR, facts->multiProcessorCount = MULTIPROCESSORS;
    facts->warpSize = 32, facts->maxThreadsPerBlock = 1024, facts->sharedMemPerBlock = 48 << 10;
    facts->sharedMemPerMultiprocessor = SHARED, facts->sharedMemPerBlockOptin = SHARED_IN_BLOCK;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
    std::map<cudaDeviceAttr, int> facts = {
        {cudaDevAttrComputeCapabilityMajor, MAJOR},
        {cudaDevAttrComputeCapabilityMinor, MINOR},
        {cudaDevAttrMultiProcessorCount, MULTIPROCESSORS},
        {cudaDevAttrWarpSize, 32},
        {cudaDevAttrMaxThreadsPerBlock, 1024},
        {cudaDevAttrMaxSharedMemoryPerBlock, 48 << 10},
        {cudaDevAttrMaxSharedMemoryPerMultiprocessor, SHARED},
        {cudaDevAttrMaxSharedMemoryPerBlockOptin, SHARED_IN_BLOCK},
    };
    *value = facts[attribute];
    return cudaSuccess;
}
}
