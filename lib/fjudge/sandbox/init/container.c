/*
 * The root of a container: an overlay of read-only layers, whose changes go to the work folder's tmpfs. Nothing is
 * copied until it is written. A user namespace may mount an overlay since Linux 5.11.
 */
#include "init.h"

#include <linux/securebits.h>
#include <sys/mount.h>
#include <sys/personality.h>
#include <sys/prctl.h>

static const char *const KERNEL_FOLDERS[] = {"/dev", "/proc", "/sys"};

static void make_folder(const char *parent, const char *name) {
    char path[32];
    sprintf(path, "%s%s", parent, name);
    if (mkdir(path, 0755) || chmod(path, 0755)) fail("make a folder for the container");
}

/* The runner is in the work folder. */
void enter_container(const struct request *r) {
    char options[1024], target[32];
    umask(022);
    make_folder("changes", "");
    make_folder("staging", "");
    make_folder("root", "");
    /* These hide a file or link of the same name in the layers, so no mount below follows a link of the image. */
    for (size_t i = 0; i < COUNT(KERNEL_FOLDERS); i++) make_folder("changes", KERNEL_FOLDERS[i]);
    snprintf(options, sizeof options, "userxattr,upperdir=changes,workdir=staging,lowerdir=%s", r->layers);
    if (mount("overlay", "root", "overlay", MS_NOSUID | MS_NODEV, options))
        fail("mount the container's image, which needs overlayfs and Linux 5.11");
    for (size_t i = 0; i < COUNT(KERNEL_FOLDERS); i++) {
        sprintf(target, "root%s", KERNEL_FOLDERS[i]);
        if (mount(KERNEL_FOLDERS[i], target, NULL, MS_BIND | MS_REC, NULL)) fail("mount a folder in the container");
    }
    if (chroot("root") || chdir("/") || chdir(r->start)) fail("enter the container");
    /* Otherwise each exec by root would try to gain capabilities, and the attempt alone resets the personality. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED)) fail("take root's privileges away");
    /* Where vm.mmap_rnd_bits is above 28, programs with older sanitizers crash at random as they start. */
    if (personality(ADDR_NO_RANDOMIZE) < 0) fail("fix the container's addresses");
}
