/*
 * Stands in for NVML and CUDA, on a host with one "NVIDIA L4" whose minor number is 3.
 * Its node is an ordinary file. CUDA fails unless the jail has that node, no other, and it starts with "ok".
 * FAKE_GPUS gives the host more, which CUDA counts backwards. FAKE_NO_MINOR is the index of one that is as under WSL.
 * Shared GPU memory is a file in memory. With "no" after the "ok" in the node, it cannot be imported.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SUCCEEDS(name) int name() { return 0; }
#define GIVES(name, value) int name(int *out) { *out = value; return 0; }

static int number(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

SUCCEEDS(nvmlInitWithFlags) SUCCEEDS(nvmlShutdown)
GIVES(nvmlDeviceGetCount_v2, number("FAKE_GPUS", 1)) GIVES(nvmlSystemGetCudaDriverVersion, 12020)
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) { *device = index; return 0; }
int nvmlDeviceGetMinorNumber(long device, int *out) {
    *out = 3 + device;
    return device == number("FAKE_NO_MINOR", -1) ? 3 : 0;
}
int nvmlDeviceGetUUID(long device, char *out) { sprintf(out, "GPU-ab000000-0000-0000-0000-%012ld", device); return 0; }
int nvmlDeviceGetName(void *device, char *out) { strcpy(out, getenv("FAKE_NAME") ?: "NVIDIA L4"); return 0; }
int nvmlSystemGetDriverVersion(char *out) { strcpy(out, "535.0"); return 0; }

int cuInit(void) {
    if (getenv("FAKE_GPUS")) return number("CUDA_VISIBLE_DEVICES", 0) < 0 ? 100 : 0;
    char state[3] = "";
    FILE *node = fopen("/dev/nvidia3", "r+");
    int works = node && fread(state, 1, 2, node) && !strcmp(state, "ok");
    return works && !access("/dev/nvidiactl", W_OK) && access("/dev/nvidia0", F_OK) ? 0 : 100;
}
GIVES(cuDeviceGetCount, 1)
int cuDeviceGetUuid_v2(unsigned char *out) {
    memset(out, 0, 16);
    out[0] = 0xab, out[15] = number("FAKE_GPUS", 1) - 1 - number("CUDA_VISIBLE_DEVICES", 0);
    return 0;
}
SUCCEEDS(cuDeviceGet) SUCCEEDS(cuDevicePrimaryCtxRetain) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleGetFunction) SUCCEEDS(cuMemAlloc_v2) SUCCEEDS(cuLaunchKernel) SUCCEEDS(cuCtxSynchronize)
int cuMemcpyDtoH_v2(unsigned *out, long from, size_t size) {
    if (from) memcpy(out, (void *)from, size);
    else for (unsigned thread = 0; thread < size / sizeof *out; thread++) out[thread] = thread * thread;
    return 0;
}
int cuMemsetD8_v2(long to, unsigned char value, size_t size) { memset((void *)to, value, size); return 0; }

/* The virtual memory API, with the layouts of cuda.h. A handle is a descriptor in its upper half. */
#define GRANULE (2 << 20)
#define INVALID_VALUE 1
#define NOT_SUPPORTED 801
typedef unsigned long long wide;
struct location { int type, id; };
struct properties { int type, handle_types; struct location location; void *win32; wide flags; };
struct access { struct location location; int flags; };

static int is_device(struct location location) { return location.type == 1 && location.id == 0; }
static int is_shareable(const struct properties *wanted) {
    return wanted->type == 1 && wanted->handle_types == 1 && is_device(wanted->location) && !wanted->win32
        && !wanted->flags;
}
GIVES(cuCtxGetDevice, 0)
int cuMemGetAllocationGranularity(size_t *out, const struct properties *wanted, int option) {
    *out = GRANULE;
    return is_shareable(wanted) && !option ? 0 : INVALID_VALUE;
}
int cuMemCreate(wide *handle, size_t size, const struct properties *wanted, wide flags) {
    if (size % GRANULE || !is_shareable(wanted) || flags) return INVALID_VALUE;
    *handle = (wide)syscall(319, "fake", 0) << 32; /* memfd_create */
    return ftruncate(*handle >> 32, size);
}
int cuMemExportToShareableHandle(int *out, wide handle, int type, wide flags) {
    *out = dup(handle >> 32);
    return type == 1 && !flags ? 0 : INVALID_VALUE;
}
int cuMemImportFromShareableHandle(wide *handle, void *descriptor, int type) {
    char state[5] = "";
    if (fread(state, 1, 4, fopen("/dev/nvidia3", "r")) && !strcmp(state, "okno")) return NOT_SUPPORTED;
    *handle = (wide)dup((long)descriptor) << 32;
    return type == 1 ? 0 : INVALID_VALUE;
}
int cuMemAddressReserve(wide *out, size_t size, size_t alignment, wide address, wide flags) {
    *out = (wide)mmap(0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return size % GRANULE || alignment || address || flags ? INVALID_VALUE : 0;
}
int cuMemMap(wide address, size_t size, size_t offset, wide handle, wide flags) {
    if (size % GRANULE || offset || flags) return INVALID_VALUE;
    return mmap((void *)address, size, PROT_NONE, MAP_SHARED | MAP_FIXED, handle >> 32, 0) == MAP_FAILED;
}
int cuMemSetAccess(wide address, size_t size, const struct access *wanted, size_t count) {
    if (count != 1 || !is_device(wanted->location) || wanted->flags != 3) return INVALID_VALUE;
    return mprotect((void *)address, size, PROT_READ | PROT_WRITE);
}
