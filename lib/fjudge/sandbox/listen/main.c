/*
 * `listen PID [ADDRESS PORT]...` makes listening TCP sockets in the network namespace of that process, and sends each
 * over its stdout, which is a Unix socket. A socket stays in the namespace in which it was made, whoever holds it.
 * This is a separate program because only a process with a single thread can enter another user namespace.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define BACKLOG 128

static void send_descriptor(int descriptor) {
    union { struct cmsghdr header; char space[CMSG_SPACE(sizeof descriptor)]; } rights = {
        .header = {.cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &descriptor, sizeof descriptor);
    struct iovec byte = {"", 1};
    struct msghdr message = {.msg_iov = &byte, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    if (sendmsg(STDOUT_FILENO, &message, MSG_DONTWAIT) < 0) err(1, "handing over a socket");
}

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    char folder[64];
    snprintf(folder, sizeof folder, "/proc/%s/ns", argv[1]);
    if (chdir(folder)) err(1, "%s", folder);
    int user = open("user", O_RDONLY), net = open("net", O_RDONLY);
    if (user < 0 || net < 0 || setns(user, CLONE_NEWUSER) || setns(net, CLONE_NEWNET))
        err(1, "entering the jail's namespaces");
    for (int i = 2; i + 1 < argc; i += 2) {
        struct sockaddr_in address = {AF_INET, htons(atoi(argv[i + 1])), {inet_addr(argv[i])}};
        int listener = socket(AF_INET, SOCK_STREAM, 0);
        if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, BACKLOG))
            err(1, "listening on %s:%s", argv[i], argv[i + 1]);
        send_descriptor(listener);
    }
    return 0;
}
