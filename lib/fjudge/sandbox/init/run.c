/* The runner while the program runs: it copies the output, enforces the time limits, and sends the response. */
#include "init.h"

#include <sys/signalfd.h>

#define OWN_EVENTS 4 /* that `supervise` waits for, besides those of earlier commands' pipes */

/* How a program ended. */
struct ending {
    int status;         /* as `waitpid` gives it */
    int stopped;        /* the runner killed it */
    int left_processes; /* others were still alive when it had ended by itself */
    int64_t wall_ns;
};

static char buffer[1 << 16];
/* What earlier commands had used. These are 0 unless this command runs beside their background processes. */
static int64_t earlier_cpu_ns, earlier_rss_kib;
static int64_t disk_wait_ns; /* time spent blocked on the disk, when a full pipe may have stalled the program */

int64_t read_clock(clockid_t clock) {
    struct timespec now;
    return clock_gettime(clock, &now) ? 0 : now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* Returns how many times the runner has blocked so far. */
static long count_sleeps(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

/* Writes the first `size` bytes of the buffer. If that blocks, the time is added to `disk_wait_ns`. */
static void write_to_sink(int sink, int64_t size) {
    int64_t start = read_clock(CLOCK_MONOTONIC), sleeps = count_sleeps();
    for (int64_t done = 0, step; done < size; done += step)
        if ((step = write(sink, buffer + done, size - done)) < 0) fail("save the program's output");
    if (count_sleeps() != sleeps) disk_wait_ns += read_clock(CLOCK_MONOTONIC) - start;
}

/* Copies what the pipe holds to the sink. If the program never stops writing, this returns at the stream's limit. */
static void copy_output(struct stream *s) {
    while (s->pipe[0] >= 0 && s->seen <= s->limit) {
        int64_t size = read(s->pipe[0], buffer, sizeof buffer);
        int64_t room = s->keep - s->seen;
        if (size < 0 && errno != EAGAIN) fail("read the program's output");
        if (size == 0) {
            close(s->pipe[0]);
            s->pipe[0] = -1;
        }
        if (size <= 0) return;
        write_to_sink(s->sink, size < room ? size : room);
        s->seen += size;
        if (size < (int64_t)sizeof buffer) return;
    }
}

static int overflowed(const struct request *r) {
    for (int i = 0; i < 2; i++)
        if (r->streams[i].limit >= 0 && r->streams[i].seen > r->streams[i].limit) return 1;
    return 0;
}

/* On cgroup v1 the file holds only a number of nanoseconds. On v2 it starts with "usage_usec N". */
static int64_t cgroup_cpu_ns(int usage) {
    char text[64] = "";
    if (pread(usage, text, sizeof text - 1, 0) <= 0) fail("read the cgroup's CPU time");
    return (text[0] == 'u' ? atoll(text + sizeof "usage_usec") * 1000 : atoll(text)) - earlier_cpu_ns;
}

/* Fills in the resource usage of the processes that have been reaped, and returns their CPU time. */
static int64_t reaped_cpu_ns(struct rusage *used) {
    getrusage(RUSAGE_CHILDREN, used);
    return (used->ru_utime.tv_sec + used->ru_stime.tv_sec) * NS_PER_S
         + (used->ru_utime.tv_usec + used->ru_stime.tv_usec) * 1000;
}

int reap(pid_t program, int *status, int options) {
    int child_status, found = 0;
    for (pid_t pid; (pid = waitpid(-1, &child_status, options | __WALL)) > 0;) {
        if (WIFSTOPPED(child_status)) { /* it has made the runner its tracer, and would never be resumed */
            kill(pid, SIGKILL);
        } else if (pid == program) {
            *status = child_status;
            found = 1;
        }
    }
    return found;
}

/* Returns 1 when the program ends by itself, or 0 as soon as it has to be stopped. */
static int supervise(struct request *r, pid_t program, int sigchld_fd, int64_t start, int *status) {
    clockid_t program_clock;
    if (clock_getcpuclockid(program, &program_clock)) fail("find the program's clock");
    for (;;) {
        if (reap(program, status, WNOHANG)) return 1;
        int64_t cpu_left = r->cpu_ns - (r->usage >= 0 ? cgroup_cpu_ns(r->usage) : read_clock(program_clock));
        int64_t wall_left = r->wall_ns - (read_clock(CLOCK_MONOTONIC) - start);
        if (cpu_left < 0 || wall_left < 0 || overflowed(r)) return 0;
        /* A core uses CPU time no faster than wall time passes, so sleeping this long cannot miss a limit. */
        int64_t timeout_ns = cpu_left / r->cores;
        if (wall_left < timeout_ns) timeout_ns = wall_left;
        timeout_ns += NS_PER_S / 2000; /* to wake just after the limit */
        struct timespec timeout = {timeout_ns / NS_PER_S, timeout_ns % NS_PER_S};
        struct pollfd events[OWN_EVENTS + MAX_OLD_PIPES] = {
            {control, POLLIN, 0}, {sigchld_fd, POLLIN, 0},
            {r->streams[0].pipe[0], POLLIN, 0}, {r->streams[1].pipe[0], POLLIN, 0}};
        int n_events = OWN_EVENTS + watch_old_pipes(events + OWN_EVENTS);
        if (ppoll(events, n_events, &timeout, NULL) < 0 && errno != EINTR) fail("wait for the program");
        if (events[0].revents) return 0; /* the worker has sent "stop", or has closed the socket */
        if (events[1].revents && read(sigchld_fd, buffer, sizeof buffer) < 0) fail("read a signal");
        for (int i = 0; i < 2; i++)
            if (events[2 + i].revents) copy_output(&r->streams[i]);
        drain_old_pipes(events + OWN_EVENTS);
    }
}

/* Copies a file from the work folder to the worker. Returns one of the values of `Collected` in spec.py. */
static const char *collect(const char *path, int64_t max_bytes, int sink) {
    struct stat file_status;
    if (lstat(path, &file_status)) return "missing";
    if (!S_ISREG(file_status.st_mode)) return "irregular";
    if (file_status.st_size > max_bytes) return "too_large";
    int file = open(path, O_RDONLY | O_NOFOLLOW);
    if (file < 0) return "irregular";
    for (int64_t size; (size = read(file, buffer, sizeof buffer));) {
        if (size < 0) fail("read a file of the jail");
        write_to_sink(sink, size);
    }
    close(file);
    return "ok";
}

static const char *json_bool(int value) {
    return value ? "true" : "false";
}

/* Collects the requested files and sends the response. */
static void report(struct request *r, const struct ending *ending) {
    char text[2048];
    struct rusage used;
    int64_t cpu_ns = reaped_cpu_ns(&used);
    if (r->usage >= 0) cpu_ns = cgroup_cpu_ns(r->usage);
    int size = sprintf(text,
        "{\"status\":%d,\"stopped\":%s,\"overflowed\":%s,\"cpu_ns\":%ld,\"wall_ns\":%ld,"
        "\"disk_wait_ns\":%ld,\"rss_kib\":%ld,\"left_processes\":%s,\"has_background\":%s,\"collected\":[",
        ending->status, json_bool(ending->stopped), json_bool(overflowed(r)), cpu_ns, ending->wall_ns,
        disk_wait_ns, used.ru_maxrss > earlier_rss_kib ? used.ru_maxrss : 0,
        json_bool(ending->left_processes), json_bool(has_background));
    earlier_rss_kib = used.ru_maxrss;
    for (int i = 0; i < r->n_collects; i++)
        size += sprintf(text + size, "%s\"%s\"", i ? "," : "",
                        collect(r->collects[i].path, r->collects[i].limit, r->collects[i].sink));
    size += sprintf(text + size, "]}");
    if (write(control, text, size) != size) quit(1);
}

static void open_stream(struct stream *s) {
    if (s->limit < 0) {
        s->pipe[0] = -1;
        s->pipe[1] = s->sink;
        return;
    }
    if (pipe2(s->pipe, O_CLOEXEC) || fcntl(s->pipe[0], F_SETFL, O_NONBLOCK)) fail("make a pipe");
}

static int others_are_alive(void) {
    return kill(-1, 0) == 0;
}

/* Kills what remains of the program, apart from the processes that are to be kept. */
static void kill_remains(const struct request *r, pid_t program, struct ending *ending) {
    ending->left_processes = !ending->stopped && others_are_alive();
    if (!r->keeps_background && !has_background) {
        kill(-1, SIGKILL);
        reap(program, &ending->status, 0);
        return;
    }
    if (ending->stopped || !r->keeps_background) kill_session(program, &ending->status);
    has_background = others_are_alive();
}

static void close_request(const struct request *r) {
    for (int i = 0; i < 2; i++) {
        if (r->streams[i].limit >= 0) close(r->streams[i].sink);
        if (r->streams[i].pipe[0] >= 0) keep_pipe(r->streams[i].pipe[0]);
    }
    for (int i = 0; i < r->n_joins; i++) close(r->joins[i]);
    for (int i = 0; i < r->n_collects; i++) close(r->collects[i].sink);
    close(r->usage);
}

void run(struct request *r) {
    sigset_t sigchld;
    struct ending ending = {.status = SIGKILL}; /* the status stays if a debugger keeps the dead program from us */
    disk_wait_ns = earlier_cpu_ns = 0;
    if (r->keeps_background) earlier_cpu_ns = cgroup_cpu_ns(r->usage);
    sigemptyset(&sigchld);
    sigaddset(&sigchld, SIGCHLD);
    sigprocmask(SIG_BLOCK, &sigchld, NULL);
    int sigchld_fd = signalfd(-1, &sigchld, SFD_CLOEXEC);
    if (sigchld_fd < 0) fail("watch for signals");
    for (int i = 0; i < 2; i++) open_stream(&r->streams[i]);
    int64_t start = read_clock(CLOCK_MONOTONIC);
    pid_t program = fork();
    if (program < 0) fail("fork");
    if (program == 0) exec_program(r);
    close(r->input);
    for (int i = 0; i < 2; i++) close(r->streams[i].pipe[1]);
    /* A SCHED_BATCH process does not preempt others on waking, so a flush costs the program no context switch. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});

    ending.stopped = !supervise(r, program, sigchld_fd, start, &ending.status);
    ending.wall_ns = read_clock(CLOCK_MONOTONIC) - start;
    kill_remains(r, program, &ending);
    for (int i = 0; i < 2; i++) copy_output(&r->streams[i]);
    report(r, &ending);
    close(sigchld_fd);
    close_request(r);
}
