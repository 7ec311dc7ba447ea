/* The program's process between fork and exec: it sets its own limits and installs its seccomp filter. */
#include "init.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/random.h>

/* Sets the soft and the hard limit, unless the value is negative. */
static void set_limit(int resource, int64_t value, const char *step) {
    struct rlimit limit = {value, value};
    if (value >= 0 && setrlimit(resource, &limit)) fail(step);
}

/*
 * BPF instructions. LOAD reads the low 32 bits of a field of the system call, and LOAD_HIGH the high ones. SKIP_UNLESS
 * skips some instructions unless the loaded value equals the given one. ON returns an action for one system call, and
 * ON_ANY returns one if the loaded value has any of the bits.
 */
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define LOAD_HIGH(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + 4)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define SKIP_UNLESS(value, skip) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skip)
#define ON(call, action) SKIP_UNLESS(SYS_##call, 1), RETURN(action)
#define ON_ANY(bits, action) BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, 1), RETURN(action)

/*
 * Installs a second filter on top of the jail's, to deny the calls that only init and the runner need.
 * The execve that starts the program is always allowed. It is recognised by a random secret in its unused arguments.
 */
static void install_filter(const struct request *r, const uint32_t secret[2]) {
    const uint32_t deny = SECCOMP_RET_ERRNO | EPERM, allow = SECCOMP_RET_ALLOW;
    const uint32_t on_fork = r->may_fork ? allow : SECCOMP_RET_ERRNO | EAGAIN;
    const uint32_t if_full_system = r->full_system ? allow : deny;
    const uint32_t if_may_nest = r->may_nest ? allow : deny;
    const uint32_t ignore = SECCOMP_RET_ERRNO; /* with an errno of 0, the call succeeds and does nothing */
    struct sock_filter filter[] = {
        LOAD(nr),
        /* Solvers, OpenMP libraries and nested sandboxes pin their threads, and give up if that fails. Ignoring the
         * call keeps the program on its leased cores. */
        ON(sched_setaffinity, ignore),
        ON(sched_setscheduler, r->full_system ? ignore : deny), /* ZeroMQ, which Jupyter uses, aborts if this fails */
        ON(mount, if_may_nest), ON(capset, if_may_nest),
        ON(prctl, if_full_system), ON(recvmsg, if_full_system), ON(signalfd4, if_full_system),
        ON(fork, on_fork), ON(vfork, on_fork),
        /* The core limit may be read. Setting it is ignored, because 0 would let a core dump leave the jail. */
        SKIP_UNLESS(SYS_setrlimit, 4),
            LOAD(args[0]), SKIP_UNLESS(RLIMIT_CORE, 1), RETURN(ignore), RETURN(allow),
        SKIP_UNLESS(SYS_prlimit64, 8),
            LOAD(args[1]), SKIP_UNLESS(RLIMIT_CORE, 4),
            LOAD(args[2]), SKIP_UNLESS(0, 3), LOAD_HIGH(args[2]), SKIP_UNLESS(0, 1), /* is the new limit NULL? */
            RETURN(allow), RETURN(ignore),
        SKIP_UNLESS(SYS_clone, 6),
            LOAD(args[0]), ON_ANY(CLONE_NEWPID | CLONE_NEWNS, if_may_nest), ON_ANY(CLONE_THREAD, allow),
            RETURN(on_fork),
        SKIP_UNLESS(SYS_execve, 6),
            LOAD(args[3]), SKIP_UNLESS(secret[0], 3), LOAD(args[4]), SKIP_UNLESS(secret[1], 1),
            RETURN(allow), RETURN(r->may_exec ? allow : deny),
        RETURN(allow),
    };
    struct sock_fprog program = {COUNT(filter), filter};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) fail("install the program's filter");
}

void exec_program(const struct request *r) {
    sigset_t no_signals;
    uint32_t secret[2];
    if ((r->keeps_background || has_background) && setsid() < 0) fail("start a session");
    if (dup2(r->input, 0) < 0) fail("connect stdin");
    for (int i = 0; i < 2; i++)
        if (dup2(r->streams[i].pipe[1], i + 1) < 0) fail("connect the output");
    sigemptyset(&no_signals);
    sigprocmask(SIG_SETMASK, &no_signals, NULL);
    if (access(r->argv[0], X_OK)) fail_to_find_program();
    if (getrandom(secret, sizeof secret, 0) != sizeof secret) fail("draw random numbers");
    /* No core file fits in one byte, and only that limit keeps the kernel from piping a dump to the host's handler. */
    struct rlimit core;
    if (getrlimit(RLIMIT_CORE, &core)) fail("read the core limit");
    set_limit(RLIMIT_CORE, core.rlim_max > 0, "forbid core dumps");
    /* The soft limit is also the size of each thread's stack, so it stays small. In a full system it may be raised. */
    struct rlimit stack = {r->stack, r->full_system ? RLIM_INFINITY : (rlim_t)r->stack};
    if (setrlimit(RLIMIT_STACK, &stack)) fail("set the stack limit");
    set_limit(RLIMIT_AS, r->address_space, "set the address space limit");
    set_limit(RLIMIT_FSIZE, r->file_size, "set the file size limit");
    set_limit(RLIMIT_NPROC, r->processes, "set the process limit");
    set_limit(RLIMIT_NOFILE, r->open_files, "set the open file limit");
    install_filter(r, secret);
    for (int i = 0; i < r->n_joins; i++)
        if (write(r->joins[i], "0", 1) != 1) fail("join the cgroup");
    syscall(SYS_execve, r->argv[0], r->argv, r->envp, secret[0], secret[1]);
    /* These errors are the host's fault. Any other means that the submitted binary cannot be loaded. */
    if (errno == EIO || errno == EAGAIN || errno == ENFILE || errno == ETXTBSY) fail("start the program");
    _exit(127);
}
