/*
 * Processes that outlive their command. While there are any, the runner stays and takes the next commands itself, so
 * that those share its namespaces. The worker freezes the processes between commands (see background.py).
 */
#include "init.h"

#include <dirent.h>

#define KILL_WAIT_NS NS_PER_S /* not forever, since a dead process stays listed until its parent waits for it */

int has_background;
static int freezer = -1;
static char thaw_word[16];
static int old_pipes[MAX_OLD_PIPES], n_old_pipes;

void quit(int status) {
    /* On cgroup v1 a frozen process does not die, and the runner cannot exit before it does. */
    if (freezer >= 0 && getpid() == 1) {
        kill(-1, SIGKILL);
        if (write(freezer, thaw_word, strlen(thaw_word)) < 0) status = 1;
    }
    _exit(status);
}

void keep_freezer(int file, const char *word) {
    if (freezer >= 0) close(freezer);
    freezer = file;
    snprintf(thaw_word, sizeof thaw_word, "%s", word);
}

static void close_old_pipe(int index) {
    close(old_pipes[index]);
    memmove(old_pipes + index, old_pipes + index + 1, (--n_old_pipes - index) * sizeof *old_pipes);
}

void keep_pipe(int pipe) {
    if (n_old_pipes == MAX_OLD_PIPES) close_old_pipe(0);
    old_pipes[n_old_pipes++] = pipe;
}

int watch_old_pipes(struct pollfd *events) {
    for (int i = 0; i < n_old_pipes; i++) events[i] = (struct pollfd){old_pipes[i], POLLIN, 0};
    return n_old_pipes;
}

void drain_old_pipes(const struct pollfd *events) {
    static char discarded[1 << 16];
    for (int i = n_old_pipes - 1; i >= 0; i--)
        if (events[i].revents && read(old_pipes[i], discarded, sizeof discarded) == 0) close_old_pipe(i);
}

/* Sends SIGKILL to each process of a session, and returns how many there were. */
static int kill_members(pid_t session) {
    int count = 0;
    DIR *processes = opendir("/proc");
    if (!processes) fail("list the processes");
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = atoi(entry->d_name);
        if (pid > 1 && (pid == session || getsid(pid) == session)) count += !kill(pid, SIGKILL);
    }
    closedir(processes);
    return count;
}

void kill_session(pid_t program, int *status) {
    kill(-program, SIGKILL);
    int64_t deadline = read_clock(CLOCK_MONOTONIC) + KILL_WAIT_NS;
    while (kill_members(program) && read_clock(CLOCK_MONOTONIC) < deadline) {
        nanosleep(&(struct timespec){0, NS_PER_S / 1000}, NULL);
        reap(program, status, WNOHANG);
    }
}
