/* The runner's side of the fork: moves the program's output, keeps its time, and reports. */
#include "init.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <time.h>

static char buffer[1 << 16];
static int64_t disk_wait_ns; /* meanwhile the program may have stood at a full pipe */

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    return clock_gettime(clock, &now) ? 0 : now.tv_sec * NS + now.tv_nsec;
}

static long times_slept(void) {
    struct rusage own;
    getrusage(RUSAGE_SELF, &own);
    return own.ru_nvcsw;
}

static void save(int sink, int64_t size) {
    int64_t start = read_clock(CLOCK_MONOTONIC), sleeps = times_slept();
    for (int64_t done = 0, step; done < size; done += step)
        if ((step = write(sink, buffer + done, size - done)) < 0) fail("save the program's output");
    if (times_slept() != sleeps) disk_wait_ns += read_clock(CLOCK_MONOTONIC) - start;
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
        int64_t nap = cpu_left / r->cores;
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
        "\"disk_wait_ns\":%ld,\"rss_kib\":%ld,\"collected\":[",
        status, stopped ? "true" : "false", overflowed(r) ? "true" : "false", cpu_ns, wall_ns,
        disk_wait_ns, used.ru_maxrss);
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
}

void run(struct request *r) {
    sigset_t child;
    int status = 0, ended;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    int deaths = signalfd(-1, &child, SFD_CLOEXEC);
    if (deaths < 0) fail("watch for signals");
    for (int i = 0; i < 2; i++) open_stream(&r->streams[i]);
    int64_t start = read_clock(CLOCK_MONOTONIC);
    pid_t program = fork();
    if (program < 0) fail("fork");
    if (program == 0) become_program(r);
    close(r->input);
    for (int i = 0; i < 2; i++) close(r->streams[i].pipe[1]);
    /* A batch task does not preempt on waking, so a program that flushes each line pays no switch for it. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});

    int stopped = !watch(r, program, deaths, start, &status);
    int64_t wall_ns = read_clock(CLOCK_MONOTONIC) - start;
    kill(-1, SIGKILL);
    for (pid_t pid; (pid = waitpid(-1, &ended, __WALL)) > 0;)
        if (pid == program) status = ended;
    for (int i = 0; i < 2; i++) pump(&r->streams[i]);
    report(r, status, stopped, wall_ns);
}
