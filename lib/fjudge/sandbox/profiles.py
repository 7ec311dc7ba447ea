"""Named sets of rights. A profile says what a program may ask of the kernel; a plan adds its files.

A call outside the list fails with ENOSYS instead of killing the program: libraries probe for
features, and a score must not depend on which probe a C library happens to make.
"""

from msgspec import Struct

_COMPUTE = """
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
# Our own processes in the jail need these, and process and mount namespaces. A second filter takes
# them away from the program (see init/program.c).
_INIT = "prctl recvmsg signalfd4 sched_setaffinity sched_setscheduler mount capset"
_OTHER_NAMESPACES = 0x5E000000


class Profile(Struct, frozen=True, kw_only=True):
    name: str
    calls: tuple[str, ...]
    runs_programs: bool  # may it exec, and fork even where no cgroup can count its children?

    def seccomp_policy(self) -> str:
        """The filter in nsjail's Kafel language."""
        rules = [*self.calls, "prlimit64 { pid == 0 }", f"clone {{ (clone_flags & {_OTHER_NAMESPACES}) == 0 }}"]
        return f"ALLOW {{ {', '.join(rules)} }} ERRNO(25) {{ ioctl }} DEFAULT ERRNO(38)"


# Checkers and interactors run under this one too.
SOLUTION = Profile(name="solution", calls=tuple(f"{_COMPUTE} {_INIT}".split()), runs_programs=False)
COMPILER = Profile(name="compiler", calls=(*SOLUTION.calls, "chmod", "fchmod"), runs_programs=True)
