"""Named sets of rights for jailed programs. A profile lists the system calls that a program may make.

Any other call fails with ENOSYS and does not kill the program. Libraries try calls to detect features, and a score must
not depend on which ones a C library happens to try.
"""

import errno

from msgspec import Struct
from msgspec.structs import replace

# What a program needs in order to compute, and to read and write its files.
_COMPUTE_CALLS = """
    read write readv writev pread64 pwrite64 lseek close dup dup2 dup3 pipe pipe2 fcntl poll ppoll select pselect6
    open openat creat newstat newfstat newlstat newfstatat statx access faccessat readlink readlinkat getcwd
    getdents64 ftruncate unlink unlinkat rename renameat mkdir mkdirat rmdir chdir fsync fdatasync umask
    brk mmap munmap mremap mprotect madvise msync
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_sigpending sigaltstack
    kill tkill tgkill pause alarm setitimer getitimer timer_create timer_settime timer_gettime timer_delete
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage restart_syscall
    futex set_tid_address set_robust_list rseq arch_prctl sched_yield sched_getaffinity getcpu getrandom
    getpid getppid gettid getuid geteuid getgid getegid getrlimit setrlimit newuname sysinfo
    fork vfork wait4 waitid execve exit exit_group
"""
# Init and the runner need these calls, and must be able to create PID and mount namespaces. A second filter takes all
# that away from the program (see init/program.c).
_INIT_CALLS = "prctl recvmsg signalfd4 sched_setaffinity sched_setscheduler mount capset"
# What shells, interpreters, numerical libraries and GPU drivers need as well. Left out on purpose: tracing, access to
# other processes' memory, keyrings, BPF, io_uring, performance counters, userfaultfd, and creating namespaces.
_FULL_SYSTEM_CALLS = """
    ioctl execveat chmod fchmod fchmodat chown fchown fchownat lchown link linkat symlink symlinkat renameat2 mknod
    mknodat fchdir getdents truncate fallocate flock statfs fstatfs utime utimes utimensat futimesat sendfile64
    copy_file_range splice tee readahead fadvise64 sync syncfs sync_file_range preadv pwritev preadv2 pwritev2
    getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr
    socketpair bind listen accept accept4 connect shutdown sendto recvfrom sendmsg sendmmsg recvmmsg
    getsockname getpeername getsockopt setsockopt
    epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd eventfd2 timerfd_create timerfd_settime
    timerfd_gettime timer_getoverrun inotify_init inotify_init1 inotify_add_watch inotify_rm_watch
    memfd_create mincore mlock munlock mlockall munlockall membarrier mbind get_mempolicy set_mempolicy
    shmget shmat shmdt shmctl semget semop semtimedop semctl
    setsid getsid setpgid getpgid getpgrp getgroups getresuid getresgid capget getpriority setpriority
    sched_getparam sched_getscheduler sched_get_priority_max sched_get_priority_min get_robust_list
    rt_sigqueueinfo rt_tgsigqueueinfo
"""
# Without capabilities, these only set the ids that a program already has. posix_spawn does so for GNU make 4.3.
_SET_ID_CALLS = "setuid setgid setreuid setregid setresuid setresgid"
# For a program that creates its own sandbox. nsjail has no names for pidfd_open (434) or for Landlock's three calls.
_NESTING_CALLS = "seccomp umount pivot_root chroot sethostname SYSCALL[434] SYSCALL[444] SYSCALL[445] SYSCALL[446]"
# For gdb and the sanitizers. LeakSanitizer stops its own threads with ptrace. The runner cannot be traced.
_DEBUGGING_CALLS = "ptrace process_vm_readv personality"
# Flags of clone and unshare.
_CGROUP_NAMESPACE = 0x02000000  # always refused: in one, a program could mount the cgroup that limits it
_IPC_NAMESPACE = 0x08000000
_NAMESPACES_EXCEPT_PID_AND_MOUNT = 0x5E000000
_SOCKET_FAMILIES = (1, 2, 10, 16)  # Unix, IPv4, IPv6 and netlink. Not vsock, since no namespace confines it
# These calls can reserve a whole disk faster than anything can notice. The C library writes instead if `fallocate` is
# not supported. The three families of ioctl are those of XFS (which other file systems share), ext4 and Btrfs.
_IS_FILE_SYSTEM_REQUEST = " || ".join(f"(request & 0xff00) == {family << 8}" for family in (0x58, 0x66, 0x94))
_NO_RESERVING = f"ERRNO({errno.EOPNOTSUPP}) {{ fallocate, ioctl(file, request) {{ {_IS_FILE_SYSTEM_REQUEST} }} }}"
# Background processes could starve the runner (PID 1) by lowering its priority, alone or with its group or user.
_NO_RENICING = f"ERRNO({errno.EPERM}) {{ setpriority(kind, target) {{ kind != 0 || (target & 0xffffffff) == 1 }} }}"


class Profile(Struct, frozen=True, kw_only=True):
    """What the programs in a jail may do."""

    name: str
    calls: tuple[str, ...]  # the system calls that are allowed with any arguments
    may_exec: bool  # it may start other programs, and may fork even if no cgroup can count its children
    full_system: bool = False  # it has sockets, and its own /proc, /sys, /dev/shm and loopback interface
    may_nest: bool = False  # it may create namespaces, and mount file systems in them
    as_root: bool = False  # it sees itself as root, though it has no capabilities and is not root on the host
    refusals: tuple[str, ...] = ()  # rules in Kafel that take precedence over `calls`
    work_folder: str = "/box"

    def seccomp_policy(self) -> str:
        """Return the jail's seccomp filter in Kafel, nsjail's policy language."""
        refused_flags = _CGROUP_NAMESPACE if self.may_nest else _NAMESPACES_EXCEPT_PID_AND_MOUNT
        rules = [*self.calls, "prlimit64 { pid == 0 }", f"clone {{ (clone_flags & {refused_flags}) == 0 }}"]
        if self.may_nest:
            rules += [*_NESTING_CALLS.split(), f"unshare {{ (unshare_flags & {refused_flags}) == 0 }}"]
        elif self.full_system:  # only the runner has the capability that this call needs
            rules.append(f"unshare {{ unshare_flags == {_IPC_NAMESPACE} }}")
        if self.full_system:
            is_allowed_family = " || ".join(f"family == {family}" for family in _SOCKET_FAMILIES)
            rules.append(f"socket {{ {is_allowed_family} }}")
        # Where ioctl is not allowed, it answers that the descriptor is not a terminal.
        ioctl_rule = "" if self.full_system else f"ERRNO({errno.ENOTTY}) {{ ioctl }}"
        refusals = " ".join(self.refusals)
        return f"{refusals} ALLOW {{ {', '.join(rules)} }} {ioctl_rule} DEFAULT ERRNO({errno.ENOSYS})"


# Checkers and interactors run under this profile too.
SOLUTION = Profile(name="solution", calls=tuple(f"{_COMPUTE_CALLS} {_INIT_CALLS}".split()), may_exec=False)
COMPILER = Profile(name="compiler", calls=(*SOLUTION.calls, "chmod", "fchmod"), may_exec=True)
# Python solutions and the builds of environments run under this profile too.
EVALUATOR = Profile(
    name="evaluator",
    calls=(*SOLUTION.calls, *_FULL_SYSTEM_CALLS.split(), *_SET_ID_CALLS.split()),
    may_exec=True,
    full_system=True,
    work_folder="/work",
)
NESTING = replace(EVALUATOR, may_nest=True)  # for an evaluator that creates its own sandbox
_DEBUGGABLE_CALLS = (*EVALUATOR.calls, *_DEBUGGING_CALLS.split())
WORKSPACE = replace(EVALUATOR, name="workspace", calls=_DEBUGGABLE_CALLS, refusals=(_NO_RESERVING, _NO_RENICING))
# For a program of a container image, in a jail with `layers`. Its runner needs chroot.
CONTAINER = replace(EVALUATOR, name="container", calls=(*_DEBUGGABLE_CALLS, "chroot"), as_root=True)
