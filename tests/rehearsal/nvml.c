/* Stands in for libnvidia-ml.so.1 as one A100 80 GB. Its state is files in the folder $NVML_STAND_IN:
 *   profile     a guest's vGPU type; absent or "passthrough" for the physical GPU
 *   mig         present while MIG is on, with a line "profile start size compute-profile" for each instance
 *   pids        processes that compute on it
 *   unlicensed, hot, broken, stuck   the licence is lost; it throttles; readings fail; the MIG mode cannot change
 *   renumbered, unlisted, no-mig     its profiles have other ids; it is a made-up four-way board; it has no MIG
 *   occupied, exclusive              4 GB of its memory are in use; its compute mode is EXCLUSIVE_PROCESS
 *   second/     a second GPU, with files of its own
 * As under NVIDIA's container runtime, slices in $NVIDIA_VISIBLE_DEVICES hide all others.
 * Built with OLD_DRIVER it has only the deprecated temperature and throttling calls, and otherwise only their successors.
 * A handle is 1 for the GPU, and 100, 200 or 300 plus its start for a MIG device, GPU or compute instance.
 * Those of the second GPU are 1000 more. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK, INVALID = 2, UNSUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, LOST = 15, IN_USE = 19, NO_ROOM = 23 };
typedef long handle;
typedef unsigned long long u64;
typedef struct { int profile, start, size, compute; } instance;

/* By NVML's profile number. A profile can start at `places` multiples of its size. */
enum { NUMBERS = 10 };
typedef struct { int id, slices, size, places, gb; const char *suffix; } mig_profile;
static const mig_profile A100[NUMBERS] = {
    {19, 1, 1, 7, 10}, {14, 2, 2, 3, 20}, {9, 3, 4, 2, 40}, {5, 4, 4, 1, 40}, {0, 7, 8, 1, 80},
    [7] = {20, 1, 1, 7, 10, "+me"}, [9] = {15, 1, 2, 4, 20},
};
static const mig_profile UNLISTED[NUMBERS] = {
    {44, 1, 3, 4, 12}, {35, 2, 6, 2, 24}, [3] = {30, 4, 12, 1, 48}, [7] = {51, 1, 3, 4, 12, "+me"},
};
static const int COMPUTE_SLICES[] = {1, 2, 3, 4, 7};

/* Each call is about the GPU of its handle. */
static __thread int gpu;
static handle on(handle h) { gpu = h / 1000; return h % 1000; }
static handle here(handle h) { return 1000 * gpu + h; }

static const char *path(const char *name) {
    static __thread char text[4096];
    snprintf(text, sizeof text, "%s/%s%s", getenv("NVML_STAND_IN"), gpu ? "second/" : "", name);
    return text;
}
static int has(const char *name) { return access(path(name), F_OK) == 0; }

/* Returns whether this is a vGPU guest. `slices` is 0 for a time-sliced one. */
static int vgpu(int *slices, int *gb) {
    char type[64] = "";
    FILE *file = fopen(path("profile"), "r");
    if (file) { (void)!fgets(type, sizeof type, file); fclose(file); }
    if (sscanf(type, "grid_a100d-%d-%dc", slices, gb) == 2) return 1;
    *gb = *slices, *slices = 0;
    return type[0] == 'g';
}
static int is_guest(void) { int slices, gb; return vgpu(&slices, &gb); }

static int load(instance *all) {
    int count = 0;
    FILE *file = fopen(path("mig"), "r");
    for (instance *i = all; file && fscanf(file, "%d %d %d %d", &i->profile, &i->start, &i->size, &i->compute) == 4; i++) count++;
    if (file) fclose(file);
    return count;
}
static int save(instance *all, int count) {
    FILE *file = fopen(path("mig"), "w");
    for (instance *i = all; i < all + count; i++)
        if (i->size) fprintf(file, "%d %d %d %d\n", i->profile, i->start, i->size, i->compute);
    return fclose(file);
}
#define FIND(h) instance all[9], *found = NULL; int count = load(all); \
    for (int n = 0; n < count; n++) if (all[n].start == (h) % 100) found = all + n; \
    if (!found) return NOT_FOUND
static mig_profile numbered(int number) {
    mig_profile found = (has("unlisted") ? UNLISTED : A100)[number];
    if (has("renumbered")) found.id += 100;
    return found;
}
static mig_profile with_id(int id) {
    for (int n = 0; n < NUMBERS; n++) if (numbered(n).slices && numbered(n).id == id) return numbered(n);
    return (mig_profile){0};
}
static int slices_of(int id) { return with_id(id).slices; }
static int hidden(int start) {
    const char *visible = getenv("NVIDIA_VISIBLE_DEVICES");
    return visible && visible[0] == 'M' && atoi(visible + 4) != 100 * gpu + start;
}
/* The one GPU that a container was given, or -1 if it sees all. */
static int only_gpu(void) {
    const char *visible = getenv("NVIDIA_VISIBLE_DEVICES");
    if (!visible || strlen(visible) < 5 || strchr(visible, ',')) return -1;
    return visible[0] == 'M' ? atoi(visible + 4) / 100 : atoi(visible + 4);
}

int nvmlInitWithFlags(unsigned flags) { return OK; }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return code == NO_ROOM ? "Insufficient Resources" : "Error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { strcpy(out, "570.00-stand-in"); return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { gpu = 0; *count = 1 + (only_gpu() < 0 && has("second")); return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *out) { gpu = only_gpu() < 0 ? index : only_gpu(); *out = here(1); return OK; }
int nvmlDeviceGetHandleByUUID(const char *uuid, handle *out) {
    int number = atoi(uuid + 4), is_slice = uuid[0] == 'M';
    gpu = is_slice ? number / 100 : number;
    *out = here(is_slice ? 100 + number % 100 : 1);
    return is_slice && hidden(number % 100) ? NOT_FOUND : OK;
}
int nvmlDeviceGetCudaComputeCapability(handle h, int *major, int *minor) { h = on(h); *major = 8, *minor = 0; return OK; }
int nvmlDeviceGetUUID(handle h, char *out, unsigned size) { h = on(h); sprintf(out, h == 1 ? "GPU-%ld" : "MIG-%ld", h == 1 ? gpu : 100 * gpu + h % 100); return OK; }
int nvmlDeviceIsMigDeviceHandle(handle h, unsigned *is) { h = on(h); *is = h != 1; return OK; }
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle h, handle *out) { h = on(h); *out = here(1); return OK; }
int nvmlDeviceGetVirtualizationMode(handle h, unsigned *mode) { h = on(h); *mode = is_guest() ? 2 : 0; return OK; }
int nvmlDeviceGetEccMode(handle h, unsigned *now, unsigned *next) { h = on(h); *now = *next = 1; return OK; }
int nvmlDeviceGetName(handle h, char *out, unsigned size) {
    h = on(h);
    int slices, gb;
    if (!vgpu(&slices, &gb)) strcpy(out, has("unlisted") ? "NVIDIA Unlisted 48GB" : "NVIDIA A100 80GB PCIe");
    else if (slices) sprintf(out, "GRID A100D-%d-%dC", slices, gb);
    else sprintf(out, "GRID A100D-%dC", gb);
    return OK;
}
int nvmlDeviceGetPciInfo_v3(handle h, struct { char legacy[16]; unsigned domain, bus, device, id; } *pci) {
    h = on(h);
    pci->bus = 0x31 + gpu, pci->id = has("unlisted") ? 0x7FFF10DE : 0x20B510DE;
    return OK;
}
int nvmlDeviceGetMemoryInfo(handle h, u64 *memory) {
    h = on(h);
    int slices, gb;
    if (!vgpu(&slices, &gb)) gb = has("unlisted") ? 48 : 80;
    if (h != 1 && !is_guest()) { FIND(h); gb = with_id(found->profile).gb; }
    memory[0] = ((u64)gb << 30) / 20 * 19, memory[2] = 1 << 20;
    return OK;
}
int nvmlDeviceGetMemoryInfo_v2(handle h, u64 *memory) { h = on(h); memory[4] = (u64)(has("occupied") ? 4096 : 1) << 20; return OK; }
int nvmlDeviceGetComputeMode(handle h, unsigned *mode) { h = on(h); *mode = has("exclusive") ? 3 : 0; return OK; }
int nvmlDeviceGetAttributes_v2(handle h, unsigned *attributes) {
    h = on(h);
    int slices, gb;
    if (!vgpu(&slices, &gb)) { FIND(h); slices = slices_of(found->profile); }
    attributes[6] = attributes[7] = slices;
    return OK;
}

/* A guest gets none of the board's readings. */
static int reading(unsigned *out, unsigned value) { *out = value; return has("broken") ? LOST : is_guest() ? UNSUPPORTED : OK; }
int nvmlDeviceGetEnforcedPowerLimit(handle h, unsigned *mw) { h = on(h); return reading(mw, 300000); }
int nvmlDeviceGetPowerUsage(handle h, unsigned *mw) { h = on(h); return reading(mw, 50000); }
int nvmlDeviceGetClockInfo(handle h, int kind, unsigned *mhz) { h = on(h); return reading(mhz, 210); }
int nvmlDeviceGetUtilizationRates(handle h, unsigned *rates) { h = on(h); return h == 1 ? reading(rates, 0) : INVALID; }
static int clock_reasons(u64 *reasons) { return reading((unsigned *)reasons, has("hot") ? 0x24 : 0x4); }
#ifdef OLD_DRIVER
int nvmlDeviceGetTemperature(handle h, int sensor, unsigned *c) { h = on(h); return reading(c, 30); }
int nvmlDeviceGetCurrentClocksThrottleReasons(handle h, u64 *reasons) { h = on(h); return clock_reasons(reasons); }
#else
int nvmlDeviceGetTemperatureV(handle h, struct { unsigned version, sensor, c; } *out) { h = on(h); return reading(&out->c, 30); }
int nvmlDeviceGetCurrentClocksEventReasons(handle h, u64 *reasons) { h = on(h); return clock_reasons(reasons); }
#endif

int nvmlDeviceGetComputeRunningProcesses_v3(handle h, unsigned *count, struct { unsigned pid; u64 used; unsigned ids[2]; } *out) {
    h = on(h);
    unsigned pid;
    FILE *file = fopen(path("pids"), "r");
    for (*count = 0; file && fscanf(file, "%u", &pid) == 1; ++*count) if (out) out[*count].pid = pid;
    if (file) fclose(file);
    return *count && !out ? TOO_SMALL : OK;
}
int nvmlDeviceGetGridLicensableFeatures_v4(handle h, struct { unsigned supported, count, code, state; char text[256]; unsigned enabled; } *out) {
    h = on(h);
    out->supported = out->count = out->enabled = is_guest(), out->state = !has("unlicensed");
    return OK;
}

int nvmlDeviceGetMigMode(handle h, unsigned *now, unsigned *next) {
    h = on(h);
    int slices, gb;
    *now = *next = vgpu(&slices, &gb) ? slices > 0 : has("mig");
    return has("no-mig") ? UNSUPPORTED : OK;
}
int nvmlDeviceSetMigMode(handle h, unsigned mode, unsigned *activation) {
    h = on(h);
    instance all[9];
    *activation = has("stuck") || load(all) ? IN_USE : OK;
    return *activation ? OK : mode ? save(all, 0) : unlink(path("mig"));
}
int nvmlDeviceGetMaxMigDeviceCount(handle h, unsigned *count) { h = on(h); *count = 7; return OK; }
int nvmlDeviceGetMigDeviceHandleByIndex(handle h, unsigned index, handle *out) {
    h = on(h);
    instance all[9];
    if (is_guest()) return *out = here(100), index ? NOT_FOUND : OK;
    if (index >= (unsigned)load(all) || all[index].compute < 0 || hidden(all[index].start)) return NOT_FOUND;
    return *out = here(100 + all[index].start), OK;
}
int nvmlDeviceGetGpuInstanceId(handle h, unsigned *id) { h = on(h); *id = 1 + h % 100; return OK; }
int nvmlDeviceGetGpuInstanceProfileInfoV(handle h, unsigned number,
        struct { unsigned version, id, p2p, slices, instances, engines[6]; u64 mb; char name[96]; } *info) {
    h = on(h);
    if (number >= NUMBERS) return INVALID;
    mig_profile found = numbered(number);
    if (!found.slices || !has("mig")) return UNSUPPORTED;
    info->id = found.id, info->slices = found.slices, info->instances = found.suffix ? 1 : found.places;
    sprintf(info->name, "MIG %dg.%dgb%s", found.slices, found.gb, found.suffix ? found.suffix : "");
    return OK;
}
int nvmlDeviceGetGpuInstancePossiblePlacements_v2(handle h, int id, struct { unsigned start, size; } *out, unsigned *count) {
    h = on(h);
    mig_profile found = with_id(id);
    for (int n = 0; out && n < found.places; n++) out[n].start = n * found.size, out[n].size = found.size;
    *count = found.places;
    return found.slices ? OK : INVALID;
}
int nvmlDeviceGetGpuInstances(handle h, int profile, handle *out, unsigned *found) {
    h = on(h);
    instance all[9];
    *found = 0;
    for (int n = 0, count = load(all); n < count; n++) if (all[n].profile == profile) out[(*found)++] = here(200 + all[n].start);
    return OK;
}
int nvmlGpuInstanceGetInfo(handle h, struct { handle device; unsigned id, profile, start, size; } *info) {
    h = on(h);
    FIND(h);
    info->id = 1 + found->start, info->profile = found->profile, info->start = found->start, info->size = found->size;
    return OK;
}
int nvmlDeviceCreateGpuInstanceWithPlacement(handle h, int profile, const int *place, handle *out) {
    h = on(h);
    instance all[9];
    int count = load(all);
    if (!has("mig") || !slices_of(profile)) return UNSUPPORTED;
    for (int n = 0; n < count; n++) if (place[0] < all[n].start + all[n].size && all[n].start < place[0] + place[1]) return NO_ROOM;
    all[count] = (instance){profile, place[0], place[1], -1}, *out = here(200 + place[0]);
    return save(all, count + 1);
}
int nvmlGpuInstanceDestroy(handle h) { h = on(h); FIND(h); if (found->compute >= 0) return IN_USE; found->size = 0; return save(all, count); }
int nvmlGpuInstanceGetComputeInstanceProfileInfo(handle h, unsigned number, unsigned engine, unsigned *info) {
    h = on(h);
    FIND(h);
    if (number > 4 || COMPUTE_SLICES[number] > slices_of(found->profile)) return UNSUPPORTED;
    info[0] = number, info[1] = COMPUTE_SLICES[number], info[2] = 1;
    return OK;
}
int nvmlGpuInstanceGetComputeInstances(handle h, int profile, handle *out, unsigned *made) {
    h = on(h);
    FIND(h);
    *out = here(300 + found->start), *made = found->compute == profile;
    return OK;
}
int nvmlGpuInstanceCreateComputeInstance(handle h, int profile, handle *out) { h = on(h); FIND(h); found->compute = profile; return save(all, count); }
int nvmlComputeInstanceDestroy(handle h) { h = on(h); FIND(h); found->compute = -1; return save(all, count); }
