"""Prints what programs rely on, in two runs, starting from files that the host made."""
import fcntl, mmap, os, socket, sqlite3, sys


def number(path):
    st = os.stat(path)
    return st.st_dev, st.st_ino


def first():
    before = number("opened")
    reader, writer = os.open("opened", os.O_RDONLY), os.open("opened", os.O_WRONLY | os.O_APPEND)
    fcntl.flock(reader, fcntl.LOCK_EX)
    os.write(writer, b"more\n")
    print("an early reader sees", os.read(reader, 100), number("opened") == before)
    try:
        fcntl.flock(os.open("opened", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("the lock holds")

    view = mmap.mmap(os.open("mapped", os.O_RDONLY), 0, prot=mmap.PROT_READ)
    with open("mapped", "r+b") as f, mmap.mmap(f.fileno(), 0) as other:
        other[:3] = b"new"
    print("an early mapping sees", view[:])

    folder, before = os.open("d/e", os.O_RDONLY), (number("d"), number("d/e/f"))
    os.rename("d", "moved")
    os.close(os.open("g", os.O_CREAT, 0o644, dir_fd=folder))
    print("a moved folder has", sorted(os.listdir("moved/e")), (number("moved"), number("moved/e/f")) == before)

    os.link("linked", "twin")
    os.mkfifo("fifo")
    socket.socket(socket.AF_UNIX).bind("socket")
    nameless = os.open(".", os.O_TMPFILE | os.O_RDWR, 0o644)
    os.write(nameless, b"late")
    os.link(f"/proc/self/fd/{nameless}", "named", src_dir_fd=folder, follow_symlinks=True)
    os.utime("named", ns=(1, 2_000_000_003))

    removed = os.open("m.c.orig", os.O_RDWR)
    os.unlink("m.c.orig")
    os.write(removed, b"//")
    os.fchmod(removed, 0o600)
    print("a removed file has", os.pread(removed, 5, 0), oct(os.fstat(removed).st_mode), os.fstat(removed).st_nlink)

    db = sqlite3.connect("db")
    db.executescript("pragma journal_mode=wal; pragma mmap_size=1000000; insert into t values(2)")
    print(sqlite3.connect("db").execute("select sum(x) from t").fetchall())
    with open("numbers", "w") as f:
        print([os.stat(p).st_ino for p in ("opened", "moved", "moved/e/g", "twin")], file=f, flush=True)
        os.fsync(f.fileno())
    sys.stdout.flush()
    os._exit(0)  # The database is left with its log.


def second():
    print("numbers last:", open("numbers").read().strip() == str([os.stat(p).st_ino for p in ("opened", "moved", "moved/e/g", "twin")]))
    with open("twin", "a") as f:
        f.write("both\n")
    print(open("linked").read(), os.stat("linked").st_nlink, os.stat("moved").st_nlink)
    print(open("named").read(), os.stat("named").st_mtime_ns, sorted(e.name for e in os.scandir() if e.inode() != e.stat().st_ino))
    print(oct(os.stat("socket").st_mode), oct(os.stat("fifo").st_mode))
    db = sqlite3.connect("db")
    db.executescript("insert into t values(4)")
    print(db.execute("pragma integrity_check").fetchall())
    db.close()


globals()[sys.argv[1]]()
