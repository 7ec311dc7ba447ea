/*
 * The judge's own processes inside a jail. One jail runs many commands, one after another:
 *
 *   nsjail -> init -> runner -> program
 *
 * Init is the jail's PID 1. For each command it starts a runner, which is PID 1 of new PID and mount namespaces and
 * mounts a new work folder and /tmp. So one execution leaves nothing behind for the next, unless the jail's folders
 * are persistent. The runner then drops its only capability, starts the program in a cgroup (which the runner itself
 * stays out of), enforces the program's limits, and reports. A command may ask to keep the processes that its program
 * leaves behind (see background.c).
 *
 * The runner sends "ready" on the control socket, and then receives one request (see request.py). The program's
 * descriptors are attached to the request, not inherited, so that nsjail never holds a pipe open. The response is one
 * JSON object (see response.py), sent once the program's processes have ended, apart from those that are kept. Any
 * further message from the worker, or the worker's death, stops the program. Between commands, "end" kills the kept
 * processes, and a new runner then sends "ready".
 *
 * The program writes to pipes, and the runner copies from them to the worker's files. So output does not count as the
 * program's memory, and a full disk causes an error in the runner, not in the program.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_FDS 32
#define MAX_WORDS 1024
#define MAX_OLD_PIPES 256
#define NS_PER_S 1000000000LL
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The program's stdout or stderr. */
struct stream {
    int sink;      /* the worker's descriptor */
    int64_t limit; /* how many bytes the program may write; if negative, it writes to the sink directly */
    int64_t keep;  /* how many of those bytes are copied to the sink */
    int64_t seen;  /* how many it has written so far */
    int pipe[2];
};

/* One command. A negative resource limit is not applied. */
struct request {
    int64_t cpu_ns, wall_ns, stack, address_space, open_files, processes, file_size, scratch, scratch_files;
    char *work; /* the work folder */
    char *layers; /* the folders that make a container's root, separated by colons, or NULL */
    char *start;  /* the folder of that root in which the program starts */
    int may_fork, may_exec, full_system, may_nest, persistent;
    int keeps_background; /* whether the processes that the program leaves behind are kept */
    int cores; /* how many the jail has */
    int core;  /* the only one to run on, or -1 for all */
    int input; /* the program's stdin */
    int usage; /* the cgroup's file of CPU time, or -1 if there is no cgroup */
    struct stream streams[2];
    int joins[MAX_FDS], n_joins; /* writing to these files joins the cgroup */
    struct { int sink; int64_t limit; char *path; } collects[MAX_FDS];
    int n_collects;
    struct { int number; char *name; } files[MAX_WORDS];
    int n_files;
    char *argv[MAX_WORDS], *envp[MAX_WORDS];
};

extern int control; /* the socket to the worker */
extern int has_background; /* whether processes of an earlier command are alive in this runner's namespaces */

/* Exits. In a runner, this kills the background processes. */
void quit(int status) __attribute__((noreturn));
/* Keeps the cgroup's file to which `quit` writes `word` in order to thaw the background processes. */
void keep_freezer(int file, const char *word);
/* Keeps an output pipe open after its command, so that background processes can still write to it. */
void keep_pipe(int pipe);
/* Adds the pipes that were kept to `events`, and returns their number. */
int watch_old_pipes(struct pollfd *events);
/* Discards what has arrived in those pipes. */
void drain_old_pipes(const struct pollfd *events);
/* Kills a program, and its descendants that have not started sessions of their own. */
void kill_session(pid_t program, int *status);
/* Returns a clock's time in nanoseconds. */
int64_t read_clock(clockid_t clock);
/* Reaps child processes with `waitpid`. If the program is among them, sets `status` and returns 1. */
int reap(pid_t program, int *status, int options);
/* Tells the worker which step failed, with errno's message, and exits. */
void fail(const char *step) __attribute__((noreturn));
/* Like `fail`, for a program that is missing or not executable. */
void fail_to_find_program(void) __attribute__((noreturn));
/* Makes a writable view of the request's layers this process's root. */
void enter_container(const struct request *r);
/* Waits for the worker's next request. Exits if the worker has closed the socket. */
void receive_request(struct request *r);
/* Applies the limits to this process and replaces it with the program. Never returns. */
void exec_program(const struct request *r);
/* Starts the program, supervises it until it ends, sends the response, and closes the request's descriptors. */
void run(struct request *r);
