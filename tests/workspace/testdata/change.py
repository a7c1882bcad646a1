"""Makes random changes to the current folder, and prints each outcome and then the tree.

Arguments: a seed, the number of changes, and whether hard links are among them.
"""
import ctypes, mmap, os, random, stat, sys

rand = random.Random(sys.argv[1])
libc = ctypes.CDLL(None, use_errno=True)
os.umask(0o022)
held = []


def walk(top=""):
    for name in sorted(os.listdir(top or ".")):
        path = top + name
        yield path
        if stat.S_ISDIR(os.lstat(path).st_mode):
            yield from walk(path + "/")


def old():
    return rand.choice(list(walk()) or ["a"])


def new():
    folders = [p + "/" for p in walk() if os.path.isdir(p) and p.count("/") < 3]
    return rand.choice(folders + [""]) + rand.choice(["a", "b", "c", "d e", "é"])


def either():
    return rand.choice([old, new])()


def data():
    kind = rand.randrange(8)
    if kind == 0:
        return rand.randbytes(rand.randrange(5000))
    ending = [b"", b"\r\n", b"\x1b[2J\n"][kind - 1] if kind < 4 else b"\n"
    return b"".join(b"line %d\n" % rand.randrange(30) for _ in range(rand.randrange(20))) + ending


def write(path, flags, offset=0):
    fd = os.open(path, os.O_WRONLY | flags, 0o666)
    os.pwrite(fd, data(), offset)
    os.close(fd)


def store(path):
    with open(path, "r+b") as f, mmap.mmap(f.fileno(), 0) as view:
        view[rand.randrange(len(view))] = ord("M")


def chmod(path):
    os.chmod(path, rand.choice([0o755, 0o700, 0o555] if os.path.isdir(path) else [0o644, 0o755, 0o444, 0o600]))


def exchange(a, b):
    if libc.renameat2(-100, os.fsencode(a), -100, os.fsencode(b), 2):
        raise OSError(ctypes.get_errno(), "")


def remove_all(path):
    if stat.S_ISDIR(os.lstat(path).st_mode):
        for name in sorted(os.listdir(path)):
            remove_all(path + "/" + name)
        os.rmdir(path)
    else:
        os.unlink(path)


def use_held():
    if held:
        fd = rand.choice(held)
        os.pwrite(fd, b"held", rand.randrange(20))
        return os.pread(fd, 100, 0)


changes = [
    lambda: write(new(), os.O_CREAT | os.O_TRUNC),
    lambda: write(new(), os.O_CREAT | os.O_EXCL),
    lambda: write(old(), os.O_TRUNC),
    lambda: write(old(), os.O_APPEND),
    lambda: write(old(), 0, rand.randrange(300)),
    lambda: os.truncate(old(), rand.randrange(200)),
    lambda: store(old()),
    lambda: os.mkdir(new()),
    lambda: os.mkdir(new()),
    lambda: os.symlink(rand.choice(["a", "b/c", "nowhere"]), new()),
    lambda: os.rename(old(), either()),
    lambda: os.rename(old(), new()),
    lambda: exchange(old(), old()),
    lambda: os.unlink(old()),
    lambda: os.rmdir(old()),
    lambda: remove_all(old()),
    lambda: chmod(old()),
    lambda: os.utime(old()),
    lambda: held.append(os.open(old(), os.O_RDWR)),
    use_held,
]
if sys.argv[3] == "true":
    changes += [lambda: os.link(old(), new(), follow_symlinks=False)] * 2

for step in range(int(sys.argv[2])):
    which = rand.randrange(len(changes))
    try:
        outcome = changes[which]()
    except OSError as error:
        outcome = os.strerror(error.errno)
    except ValueError:
        outcome = "empty"
    print(step, which, outcome)

first_name = {}
for path in walk():
    st = os.lstat(path)
    print(ascii(path), oct(st.st_mode), ascii(first_name.setdefault((st.st_dev, st.st_ino), path)), end=" ")
    if stat.S_ISREG(st.st_mode):
        print(st.st_nlink, st.st_size, open(path, "rb").read())
    else:
        print(os.readlink(path) if stat.S_ISLNK(st.st_mode) else "")
