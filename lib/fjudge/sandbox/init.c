/*
 * PID 1 of every jail: starts one program, holds it to its limits and reports what happened.
 *
 *   worker --(control socket)-- init --fork--> program (joins the cgroup; init stays outside it)
 *
 * Init says "ready", then receives one request: NUL-separated key=value words, with descriptors
 * that the words name by position. Descriptors come this way so that nsjail never holds a pipe
 * open. The answer is one JSON object, sent when every other process in the jail is dead.
 * Any further message, or the worker's death, stops the program.
 *
 * The program writes to pipes, and init copies them to the worker's files. So output is not
 * charged to the program's memory, and a full disk is init's error, not the program's.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_FDS 32
#define MAX_WORDS 256
#define NS 1000000000LL
#define COUNT(array) (sizeof(array) / sizeof *(array))

struct stream {
    int sink;       /* the worker's descriptor */
    int64_t limit;  /* bytes that the program may write; below 0, it gets the sink itself */
    int64_t keep;   /* bytes of those that reach the sink */
    int64_t seen;
    int pipe[2];
};

struct request {
    int64_t cpu_ns, wall_ns, stack, address_space, open_files, processes, file_size;
    int may_fork, may_exec, input, usage;
    cpu_set_t cores;
    struct stream streams[2];
    int joins[MAX_FDS], n_joins;
    struct { int sink; int64_t limit; char *path; } collects[MAX_FDS];
    int n_collects;
    char *argv[MAX_WORDS], *envp[MAX_WORDS];
};

static int control;
static char buffer[1 << 16];

/* The forked child uses this too, before its exec: the worker takes the first message it gets. */
static void fail(const char *what) {
    dprintf(control, "{\"error\":\"%s: %s\"}", what, strerror(errno));
    _exit(1);
}

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    return clock_gettime(clock, &now) ? 0 : now.tv_sec * NS + now.tv_nsec;
}

/* ---- the request ---- */

static int64_t number(char **text) {
    int64_t value = strtoll(*text, text, 10);
    *text += **text == ',';
    return value;
}

static void parse(char *word, char *end, const int *fds, struct request *r) {
    int n_args = 0, n_envs = 0;
    for (; word < end && n_args + n_envs < MAX_WORDS - 1; word += strlen(word) + 1) {
        char *value = strchr(word, '=') + 1;
#define IS(key) (!strncmp(word, key "=", sizeof key))
        if (IS("arg")) r->argv[n_args++] = value;
        else if (IS("env")) r->envp[n_envs++] = value;
        else if (IS("cpu_ns")) r->cpu_ns = number(&value);
        else if (IS("wall_ns")) r->wall_ns = number(&value);
        else if (IS("stack")) r->stack = number(&value);
        else if (IS("address_space")) r->address_space = number(&value);
        else if (IS("open_files")) r->open_files = number(&value);
        else if (IS("processes")) r->processes = number(&value);
        else if (IS("file_size")) r->file_size = number(&value);
        else if (IS("may_fork")) r->may_fork = number(&value);
        else if (IS("may_exec")) r->may_exec = number(&value);
        else if (IS("stdin")) r->input = fds[number(&value)];
        else if (IS("usage")) r->usage = fds[number(&value)];
        else if (IS("join")) r->joins[r->n_joins++] = fds[number(&value)];
        else if (IS("core")) {
            int core = number(&value);
            CPU_SET(core, &r->cores);
        } else if (IS("stdout") || IS("stderr")) {
            struct stream *s = &r->streams[IS("stderr")];
            s->sink = fds[number(&value)];
            s->limit = number(&value);
            s->keep = number(&value);
        } else if (IS("collect")) {
            r->collects[r->n_collects].sink = fds[number(&value)];
            r->collects[r->n_collects].limit = number(&value);
            r->collects[r->n_collects++].path = value;
        } else break;
    }
    errno = EINVAL;
    if (word < end) fail("read the request");
}

static void receive(struct request *r) {
    static char text[1 << 16];
    union { struct cmsghdr header; char space[CMSG_SPACE(MAX_FDS * sizeof(int))]; } rights;
    struct iovec part = {text, sizeof text - 1};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    ssize_t size = recvmsg(control, &message, MSG_CMSG_CLOEXEC);
    if (size <= 0) _exit(0);
    errno = EMSGSIZE;
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) fail("receive the request");
    r->usage = -1;
    parse(text, text + size, (const int *)CMSG_DATA(&rights.header), r);
}

/* ---- the program's side of the fork ---- */

static void limit(int resource, int64_t value, const char *what) {
    struct rlimit both = {value, value};
    if (value >= 0 && setrlimit(resource, &both)) fail(what);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define UNLESS(value, skip) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skip)
#define ON(call, action) UNLESS(SYS_##call, 1), RETURN(action)

/*
 * A second filter, on top of the jail's: it takes away the calls that only init needs.
 * The one execve that starts the program is known by random numbers in its unused arguments.
 */
static void confine(const struct request *r, const uint32_t pass[2]) {
    const uint32_t deny = SECCOMP_RET_ERRNO | EPERM, allow = SECCOMP_RET_ALLOW;
    const uint32_t on_fork = r->may_fork ? allow : SECCOMP_RET_ERRNO | EAGAIN;
    struct sock_filter filter[] = {
        LOAD(nr),
        ON(prctl, deny), ON(sched_setaffinity, deny), ON(sched_setscheduler, deny),
        ON(recvmsg, deny), ON(signalfd4, deny),
        ON(fork, on_fork), ON(vfork, on_fork),
        UNLESS(SYS_clone, 4),
            LOAD(args[0]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 0, 1),
            RETURN(allow), RETURN(on_fork),
        UNLESS(SYS_execve, 6),
            LOAD(args[3]), UNLESS(pass[0], 3), LOAD(args[4]), UNLESS(pass[1], 1),
            RETURN(allow), RETURN(r->may_exec ? allow : deny),
        RETURN(allow),
    };
    struct sock_fprog program = {COUNT(filter), filter};
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) fail("install the program's filter");
}

static void become_program(const struct request *r) {
    sigset_t none;
    uint32_t pass[2];
    if (dup2(r->input, 0) < 0) fail("connect stdin");
    for (int i = 0; i < 2; i++)
        if (dup2(r->streams[i].pipe[1], i + 1) < 0) fail("connect the output");
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (access(r->argv[0], X_OK)) fail("find the program");
    if (getrandom(pass, sizeof pass, 0) != sizeof pass) fail("draw random numbers");
    limit(RLIMIT_CORE, 0, "forbid core files");
    limit(RLIMIT_STACK, r->stack, "set the stack limit");
    limit(RLIMIT_AS, r->address_space, "set the address space limit");
    limit(RLIMIT_FSIZE, r->file_size, "set the file size limit");
    limit(RLIMIT_NPROC, r->processes, "set the process limit");
    limit(RLIMIT_NOFILE, r->open_files, "set the open file limit");
    confine(r, pass);
    for (int i = 0; i < r->n_joins; i++)
        if (write(r->joins[i], "0", 1) != 1) fail("join the cgroup");
    syscall(SYS_execve, r->argv[0], r->argv, r->envp, pass[0], pass[1]);
    /* A source can make a binary that does not load. That must not pass for a fault of ours. */
    if (errno == EIO || errno == EAGAIN || errno == ENFILE || errno == ETXTBSY) fail("start the program");
    _exit(127);
}

/* ---- init's side ---- */

static void save(int sink, int64_t size) {
    for (int64_t done = 0, step; done < size; done += step)
        if ((step = write(sink, buffer + done, size - done)) < 0) fail("save the program's output");
}

/* Moves what the pipe holds now. A writer that never pauses is stopped by its limit. */
static void pump(struct stream *s) {
    while (s->pipe[0] >= 0 && s->seen <= s->limit) {
        int64_t size = read(s->pipe[0], buffer, sizeof buffer), room = s->keep - s->seen;
        if (size < 0 && errno != EAGAIN) fail("read the program's output");
        if (size == 0) s->pipe[0] = -1;
        if (size <= 0) return;
        save(s->sink, size < room ? size : room);
        s->seen += size;
        if (size < (int64_t)sizeof buffer) return;
    }
}

static int overflowed(const struct request *r) {
    for (int i = 0; i < 2; i++)
        if (r->streams[i].limit >= 0 && r->streams[i].seen > r->streams[i].limit) return 1;
    return 0;
}

/* cgroup v1 gives nanoseconds alone; v2 starts with "usage_usec N". */
static int64_t cgroup_cpu(int usage) {
    char text[64] = "";
    if (pread(usage, text, sizeof text - 1, 0) <= 0) fail("read the cgroup's CPU time");
    return text[0] == 'u' ? atoll(text + sizeof "usage_usec") * 1000 : atoll(text);
}

static int64_t reaped_cpu(struct rusage *used) {
    getrusage(RUSAGE_CHILDREN, used);
    return (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * NS
         + (used->ru_utime.tv_usec + used->ru_stime.tv_usec) * 1000;
}

/* Waits until the program ends, and returns 1, or until it has to be stopped, and returns 0. */
static int watch(struct request *r, pid_t program, int deaths, int64_t start, int *status) {
    clockid_t own_clock;
    if (clock_getcpuclockid(program, &own_clock)) fail("find the program's clock");
    for (;;) {
        int ended;
        for (pid_t pid; (pid = waitpid(-1, &ended, WNOHANG | __WALL)) > 0;)
            if (pid == program) return *status = ended, 1;
        int64_t cpu_left = r->cpu_ns - (r->usage >= 0 ? cgroup_cpu(r->usage) : read_clock(own_clock));
        int64_t wall_left = r->wall_ns - (read_clock(CLOCK_MONOTONIC) - start);
        if (cpu_left < 0 || wall_left < 0 || overflowed(r)) return 0;
        /* CPU time cannot pass faster than wall time on each core, so no timer is needed. */
        int64_t nap = cpu_left / CPU_COUNT(&r->cores);
        nap = (nap < wall_left ? nap : wall_left) + NS / 2000;
        struct pollfd events[] = {
            {control, POLLIN, 0}, {deaths, POLLIN, 0},
            {r->streams[0].pipe[0], POLLIN, 0}, {r->streams[1].pipe[0], POLLIN, 0}};
        if (ppoll(events, COUNT(events), &(struct timespec){nap / NS, nap % NS}, NULL) < 0 && errno != EINTR)
            fail("wait for the program");
        if (events[0].revents) return 0;
        if (events[1].revents && read(deaths, buffer, sizeof buffer) < 0) fail("read a signal");
        for (int i = 0; i < 2; i++)
            if (events[2 + i].revents) pump(&r->streams[i]);
    }
}

static const char *collect(const char *path, int64_t most, int sink) {
    struct stat about;
    if (lstat(path, &about)) return "missing";
    if (!S_ISREG(about.st_mode)) return "irregular";
    if (about.st_size > most) return "too_large";
    int file = open(path, O_RDONLY | O_NOFOLLOW);
    if (file < 0) return "irregular";
    for (int64_t size; (size = read(file, buffer, sizeof buffer));) {
        if (size < 0) fail("read a file of the jail");
        save(sink, size);
    }
    close(file);
    return "ok";
}

static void report(struct request *r, int status, int stopped, int64_t wall_ns) {
    char text[2048];
    struct rusage used;
    int64_t cpu_ns = reaped_cpu(&used);
    if (r->usage >= 0) cpu_ns = cgroup_cpu(r->usage);
    int size = sprintf(text,
        "{\"status\":%d,\"stopped\":%s,\"overflowed\":%s,\"cpu_ns\":%ld,\"wall_ns\":%ld,"
        "\"rss_kib\":%ld,\"collected\":[",
        status, stopped ? "true" : "false", overflowed(r) ? "true" : "false", cpu_ns, wall_ns, used.ru_maxrss);
    for (int i = 0; i < r->n_collects; i++)
        size += sprintf(text + size, "%s\"%s\"", i ? "," : "",
                        collect(r->collects[i].path, r->collects[i].limit, r->collects[i].sink));
    size += sprintf(text + size, "]}");
    if (write(control, text, size) != size) _exit(1);
}

static void open_stream(struct stream *s) {
    if (s->limit < 0) {
        s->pipe[0] = -1;
        s->pipe[1] = s->sink;
        return;
    }
    if (pipe2(s->pipe, O_CLOEXEC) || fcntl(s->pipe[0], F_SETFL, O_NONBLOCK)) fail("make a pipe");
    fcntl(s->pipe[0], F_SETPIPE_SZ, 1 << 20); /* only for speed, so it may be refused */
}

int main(int argc, char **argv) {
    static struct request r;
    sigset_t child;
    int status = 0, ended;
    if (argc != 2) return 2;
    control = atoi(argv[1]);
    /* The program has init's user id; this keeps it from init's memory and descriptors. */
    if (fcntl(control, F_SETFD, FD_CLOEXEC) || prctl(PR_SET_DUMPABLE, 0)) fail("protect init");
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    int deaths = signalfd(-1, &child, SFD_CLOEXEC);
    if (deaths < 0) fail("watch for signals");
    dprintf(control, "ready");

    receive(&r);
    if (sched_setaffinity(0, sizeof r.cores, &r.cores)) fail("move to the leased cores");
    for (int i = 0; i < 2; i++) open_stream(&r.streams[i]);
    int64_t start = read_clock(CLOCK_MONOTONIC);
    pid_t program = fork();
    if (program < 0) fail("fork");
    if (program == 0) become_program(&r);
    close(r.input);
    for (int i = 0; i < 2; i++) close(r.streams[i].pipe[1]);
    /* A batch task does not preempt on waking, so a program that flushes each line pays no switch for it. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});

    int stopped = !watch(&r, program, deaths, start, &status);
    int64_t wall_ns = read_clock(CLOCK_MONOTONIC) - start;
    kill(-1, SIGKILL);
    for (pid_t pid; (pid = waitpid(-1, &ended, __WALL)) > 0;)
        if (pid == program) status = ended;
    for (int i = 0; i < 2; i++) pump(&r.streams[i]);
    report(&r, status, stopped, wall_ns);
    return 0;
}
