/* Receives and parses the worker's request, which request.py encodes. */
#include "init.h"

#include <sys/socket.h>

/* Reads a number, and moves `text` past it and past the comma after it. */
static int64_t next_number(char **text) {
    int64_t value = strtoll(*text, text, 10);
    if (**text == ',') ++*text;
    return value;
}

static void parse(char *word, char *end, const int *fds, struct request *r) {
    int n_args = 0, n_envs = 0;
    for (; word < end && n_args + n_envs + r->n_files < MAX_WORDS - 1; word += strlen(word) + 1) {
        char *value = strchr(word, '=') + 1;
#define IS(key) (!strncmp(word, key "=", sizeof key))
        if (IS("arg")) r->argv[n_args++] = value;
        else if (IS("env")) r->envp[n_envs++] = value;
        else if (IS("cpu_ns")) r->cpu_ns = next_number(&value);
        else if (IS("wall_ns")) r->wall_ns = next_number(&value);
        else if (IS("stack")) r->stack = next_number(&value);
        else if (IS("address_space")) r->address_space = next_number(&value);
        else if (IS("open_files")) r->open_files = next_number(&value);
        else if (IS("processes")) r->processes = next_number(&value);
        else if (IS("file_size")) r->file_size = next_number(&value);
        else if (IS("scratch")) r->scratch = next_number(&value);
        else if (IS("scratch_files")) r->scratch_files = next_number(&value);
        else if (IS("work")) r->work = value;
        else if (IS("layers")) r->layers = value;
        else if (IS("start")) r->start = value;
        else if (IS("full_system")) r->full_system = next_number(&value);
        else if (IS("may_nest")) r->may_nest = next_number(&value);
        else if (IS("may_fork")) r->may_fork = next_number(&value);
        else if (IS("may_exec")) r->may_exec = next_number(&value);
        else if (IS("stdin")) r->input = fds[next_number(&value)];
        else if (IS("usage")) r->usage = fds[next_number(&value)];
        else if (IS("join")) r->joins[r->n_joins++] = fds[next_number(&value)];
        else if (IS("cores")) r->cores = next_number(&value);
        else if (IS("core")) r->core = next_number(&value);
        else if (IS("persistent")) r->persistent = next_number(&value);
        else if (IS("keep_background")) {
            int freezer = fds[next_number(&value)];
            keep_freezer(freezer, value);
            r->keeps_background = 1;
        } else if (IS("stdout") || IS("stderr")) {
            struct stream *s = &r->streams[IS("stdout") ? 0 : 1];
            s->sink = fds[next_number(&value)];
            s->limit = next_number(&value);
            s->keep = next_number(&value);
        } else if (IS("file")) {
            r->files[r->n_files].number = next_number(&value);
            r->files[r->n_files++].name = value;
        } else if (IS("collect")) {
            r->collects[r->n_collects].sink = fds[next_number(&value)];
            r->collects[r->n_collects].limit = next_number(&value);
            r->collects[r->n_collects++].path = value;
        } else break;
    }
    errno = EINVAL;
    if (word < end) fail("read the request");
}

void receive_request(struct request *r) {
    static char text[1 << 16];
    union { struct cmsghdr header; char space[CMSG_SPACE(MAX_FDS * sizeof(int))]; } rights;
    struct iovec part = {text, sizeof text - 1};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights};
    ssize_t size;
    /* Any message but "end" that has no descriptors is a "stop" that came after the last program had ended. */
    do {
        message.msg_controllen = sizeof rights;
        if ((size = recvmsg(control, &message, MSG_CMSG_CLOEXEC)) <= 0) quit(1);
        if (size == 3 && !memcmp(text, "end", 3)) quit(0);
    } while (message.msg_controllen == 0);
    errno = EMSGSIZE;
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) fail("receive the request");
    r->usage = -1;
    parse(text, text + size, (const int *)CMSG_DATA(&rights.header), r);
}
