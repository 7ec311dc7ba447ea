/* Init's loop, and the runner's set-up of the files that each execution starts with. */
#include "init.h"

#include <linux/capability.h>
#include <sys/mount.h>
#include <sys/prctl.h>

int control;
static cpu_set_t jail_cores;

/* The program's process also calls this, before its exec. The worker uses the first message that it receives. */
void fail(const char *step) {
    dprintf(control, "{\"error\":\"%s: %s\"}", step, strerror(errno));
    quit(1);
}

/* This failure sets a field of its own, because the worker suggests a different remedy for it. */
void fail_to_find_program(void) {
    dprintf(control, "{\"error\":\"find the program: %s\",\"not_executable\":true}", strerror(errno));
    _exit(1);
}

static void mount_scratch(const char *target, const struct request *r) {
    char options[64];
    sprintf(options, "size=%ld,nr_inodes=%ld", r->scratch, r->scratch_files);
    if (mount("tmpfs", target, "tmpfs", MS_NOSUID | MS_NODEV, options)) fail("mount a scratch folder");
}

static void make_parent_folders(char *path) {
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0755);
        *slash = '/';
    }
}

/*
 * All of the jail's files are mounted read-only at /tmp/NUMBER. This mounts the command's files in the work folder
 * under their names, and then hides the others behind a new /tmp.
 */
static void mount_files(const struct request *r) {
    if (!r->persistent) mount_scratch(r->work, r);
    else if (chmod(r->work, 0755)) fail("reset the work folder's mode"); /* a program can change it */
    if (chdir(r->work)) fail("enter the work folder");
    for (int i = 0; i < r->n_files; i++) {
        char source[32], *name = r->files[i].name;
        make_parent_folders(name);
        sprintf(source, "/tmp/%d", r->files[i].number);
        if (close(creat(name, 0444)) || mount(source, name, NULL, MS_BIND, NULL)) fail("mount a file in the work folder");
    }
    if (!r->persistent) mount_scratch("/tmp", r);
    if (!r->full_system) return;
    if (unshare(CLONE_NEWIPC)) fail("create an IPC namespace");
    mount_scratch("/dev/shm", r);
    if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL)) fail("mount /proc");
}

static void pin_to_core(int core) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    if (sched_setaffinity(0, sizeof cores, &cores)) fail("move to the command's core");
}

static void await_request(struct request *r) {
    if (write(control, "ready", 5) != 5) quit(1);
    receive_request(r);
    if (r->core >= 0) pin_to_core(r->core);
}

/* Runs one more command in this runner, whose mounts are in place and which has no capabilities left. */
static void run_beside_background(struct request *r) {
    if (sched_setaffinity(0, sizeof jail_cores, &jail_cores)) fail("leave the last command's core");
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}); /* the next program inherits this */
    memset(r, 0, sizeof *r);
    await_request(r);
    if (chmod(r->work, 0755)) fail("reset the work folder's mode");
    run(r);
}

static void runner_main(void) {
    static struct request r;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct no_capabilities[2] = {{0}};
    /* The program will have the runner's user id. This denies it access to the runner's memory and descriptors. */
    if (prctl(PR_SET_DUMPABLE, 0)) fail("protect the runner");
    await_request(&r);
    mount_files(&r);
    if (r.layers) enter_container(&r);
    if (syscall(SYS_capset, &header, no_capabilities)) fail("drop capabilities");
    run(&r);
    while (has_background) run_beside_background(&r);
    _exit(0);
}

/* Usage: init CONTROL_FD HAS_OWN_USER CORE... */
int main(int argc, char **argv) {
    if (argc < 4) return 2;
    control = atoi(argv[1]);
    if (fcntl(control, F_SETFD, FD_CLOEXEC)) fail("set close-on-exec on the control socket");
    /* pasta runs as the worker's user and must open init's folder in /proc. This makes root that folder's owner. */
    if (atoi(argv[2]) && prctl(PR_SET_DUMPABLE, 0)) fail("protect init");
    for (int i = 3; i < argc; i++) CPU_SET(atoi(argv[i]), &jail_cores);
    if (sched_setaffinity(0, sizeof jail_cores, &jail_cores)) fail("move to the leased cores");
    /* Otherwise programs would inherit the signals that Python ignores, such as SIGPIPE, as ignored. */
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    /* A runner exits with 0 after each command, and with 1 once it fails or the worker closes the socket. */
    int status = 0;
    while (status == 0) {
        pid_t runner = syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWNS | SIGCHLD, 0, 0, 0, 0);
        if (runner < 0) fail("create namespaces for a command");
        if (runner == 0) runner_main();
        if (waitpid(runner, &status, 0) < 0) break;
    }
    return 0;
}
