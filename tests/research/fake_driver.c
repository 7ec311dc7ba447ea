/*
 * Stands in for NVML and CUDA, on a host with one "NVIDIA L4" whose minor number is 3.
 * Its node is an ordinary file. CUDA fails unless the jail has that node, no other, and it starts with "ok".
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SUCCEEDS(name) int name() { return 0; }
#define GIVES(name, value) int name(int *out) { *out = value; return 0; }

SUCCEEDS(nvmlInitWithFlags) SUCCEEDS(nvmlShutdown) SUCCEEDS(nvmlDeviceGetHandleByIndex_v2)
GIVES(nvmlDeviceGetCount_v2, 1) GIVES(nvmlSystemGetCudaDriverVersion, 12020)
int nvmlDeviceGetMinorNumber(void *device, int *out) { *out = 3; return 0; }
int nvmlDeviceGetUUID(void *device, char *out) { strcpy(out, "GPU-of-the-tests"); return 0; }
int nvmlDeviceGetName(void *device, char *out) { strcpy(out, "NVIDIA L4"); return 0; }
int nvmlSystemGetDriverVersion(char *out) { strcpy(out, "535.0"); return 0; }

int cuInit(void) {
    char state[3] = "";
    FILE *node = fopen("/dev/nvidia3", "r+");
    int works = node && fread(state, 1, 2, node) && !strcmp(state, "ok");
    return works && !access("/dev/nvidiactl", W_OK) && access("/dev/nvidia0", F_OK) ? 0 : 100;
}
GIVES(cuDeviceGetCount, 1)
SUCCEEDS(cuDeviceGet) SUCCEEDS(cuDevicePrimaryCtxRetain) SUCCEEDS(cuCtxSetCurrent) SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cuModuleGetFunction) SUCCEEDS(cuMemAlloc_v2) SUCCEEDS(cuLaunchKernel) SUCCEEDS(cuCtxSynchronize)
int cuMemcpyDtoH_v2(unsigned *out, long from, size_t size) {
    for (unsigned thread = 0; thread < size / sizeof *out; thread++) out[thread] = thread * thread;
    return 0;
}
