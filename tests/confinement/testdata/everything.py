"""Does each thing for which a sandbox needs something of the host."""
import contextlib, ctypes, faulthandler, fcntl, mmap, os, select, signal, socket, struct, sys, threading, time

libc = ctypes.CDLL(None)
faulthandler.dump_traceback_later(100, exit=True)


def files():
    os.listdir(".")
    os.statvfs(".")
    os.mkdir("folder")
    os.symlink("folder", "link")
    os.mkfifo("fifo")
    os.mknod("name", 0o140600)
    with open("old", "ab+", buffering=0) as f:
        f.write(b"more")
        os.pwrite(f.fileno(), b"x", 0)
        os.pread(f.fileno(), 1, 0)
        os.posix_fallocate(f.fileno(), 0, 8192)
        f.seek(0, os.SEEK_HOLE)
        f.truncate(100)
        os.fsync(f.fileno())
        os.fdatasync(f.fileno())
        libc.syncfs(f.fileno())
    os.link("old", "second")
    os.rename("second", "folder/third")
    os.unlink("link")
    os.chmod("old", 0o600)
    os.chown("old", os.getuid(), os.getgid())
    os.utime("old")
    os.truncate("other", 1)
    os.fsync(os.open("folder", os.O_RDONLY))
    for call, *args in (os.setxattr, "user.a", b"b"), (os.getxattr, "user.a"), (os.listxattr,), (os.removexattr, "user.a"):
        with contextlib.suppress(OSError):  # Not every filesystem has them.
            call("old", *args)
    watcher = libc.inotify_init()
    libc.inotify_rm_watch(watcher, libc.inotify_add_watch(watcher, b"other", 2))


def many_files():
    for name in os.listdir("many"):
        os.open("many/" + name, os.O_RDONLY)


def memory():
    fd = os.memfd_create("sealed", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, 1 << 16)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW)
    shared = mmap.mmap(fd, 4096)
    address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(shared)))
    libc.mincore(address, 4096, ctypes.create_string_buffer(1))
    libc.mremap.restype = ctypes.c_void_p
    ctypes.string_at(libc.mremap(address, 4096, 1 << 16, 1) + 8192, 1)
    libc.sysinfo(ctypes.create_string_buffer(256))
    libc.syscall(229, time.CLOCK_MONOTONIC, ctypes.create_string_buffer(16))  # clock_getres


def tasks():
    os.sched_setaffinity(0, os.sched_getaffinity(0))
    children = []
    for _ in range(3):
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            while True:
                pass
        children.append(child)
    for child in children:
        os.waitpid(child, 0)
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    time.process_time()
    if (child := os.fork()) == 0:
        for _ in range(130):
            threading.Thread(target=signal.pause).start()
        os._exit(0)
    os.waitpid(child, 0)


def network(family, anywhere, near, far):
    """Reaches its own port near by way of the host's port far."""
    host = "127.0.0.1" if family == socket.AF_INET else "::1"
    listener = socket.create_server((anywhere, near), family=family)
    client = socket.create_connection((host, far))
    server, _ = listener.accept()
    client.sendall(b"x")
    client.shutdown(socket.SHUT_WR)
    while server.recv(1):
        pass
    server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    server.close()
    select.select([client], [], [])

    receiver, sender = (socket.socket(family, socket.SOCK_DGRAM) for _ in range(2))
    if family == socket.AF_INET6:
        receiver.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    receiver.bind((anywhere, near))
    while not select.select([receiver], [], [], 0.05)[0]:
        sender.sendto(b"", (host, far))

    # Nothing answers the ping, but the broker has seen it by the time that it refuses the connection.
    protocol, request, nobody = (1, 8, "192.0.2.1") if family == socket.AF_INET else (58, 128, "2001:db8::1")
    pinger = socket.socket(family, socket.SOCK_RAW, protocol)
    pinger.sendto(bytes([request, 0, 0xff - request, 0xff]) + bytes(4), (nobody, 0))
    socket.socket(family).connect_ex((nobody, 1))
    socket.socket(family).connect_ex((host, 1))


def host_sockets():
    for kind, name in (socket.SOCK_STREAM, "stream"), (socket.SOCK_SEQPACKET, "packets"):
        client = socket.socket(socket.AF_UNIX, kind)
        client.connect(name)
        client.shutdown(socket.SHUT_WR)


files()
os.chdir(sys.argv[1])
files()
many_files()
memory()
tasks()
network(socket.AF_INET, "0.0.0.0", 4, 4004)
network(socket.AF_INET6, "::", 6, 4006)
host_sockets()
select.select([0], [], [], 0)
print("ready", flush=True)
sys.stdin.read()
