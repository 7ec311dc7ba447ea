/*
 * The judge's own processes inside a jail. One jail runs many commands, one after another:
 *
 *   nsjail -> init -> runner -> program
 *
 * Init is the jail's PID 1. For each command it starts a runner, which is PID 1 of new PID and mount namespaces and
 * mounts a new work folder and /tmp. So one execution leaves nothing behind for the next, unless the jail's folders
 * are persistent. The runner then drops its only capability, starts the program in a cgroup (which the runner itself
 * stays out of), enforces the program's limits, and reports.
 *
 * The runner sends "ready" on the control socket, and then receives one request (see request.py). The program's
 * descriptors are attached to the request, not inherited, so that nsjail never holds a pipe open. The response is one
 * JSON object (see response.py), sent once all of the program's processes have ended. Any further message from the
 * worker, or the worker's death, stops the program.
 *
 * The program writes to pipes, and the runner copies from them to the worker's files. So output does not count as the
 * program's memory, and a full disk causes an error in the runner, not in the program.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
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
#include <unistd.h>

#define MAX_FDS 32
#define MAX_WORDS 1024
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
    int64_t cpu_ns, wall_ns, stack, address_space, open_files, processes, scratch, scratch_files;
    char *work; /* the work folder */
    char *layers; /* the folders that make a container's root, separated by colons, or NULL */
    char *start;  /* the folder of that root in which the program starts */
    int may_fork, may_exec, full_system, may_nest, persistent;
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
/* Starts the program, supervises it until it ends, and sends the response. */
void run(struct request *r);
