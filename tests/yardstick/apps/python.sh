# packages: python3 python3-venv
# Installs a project with pip into a venv, and runs it with each way of starting workers.
python3 -m venv env
mkdir -p project/wheel/squares-1.dist-info
cd project/wheel
cat >squares.py <<'END'
import multiprocessing as mp
from multiprocessing import shared_memory

def square(n):
    return n * n

def fill(name):
    memory = shared_memory.SharedMemory(name)
    memory.buf[0] = 7

def main():
    for method in ("fork", "spawn", "forkserver"):
        context = mp.get_context(method)
        with context.Pool(3) as pool:
            assert sum(pool.map(square, range(1000))) == 332833500
    memory = shared_memory.SharedMemory(create=True, size=4096)
    child = mp.Process(target=fill, args=(memory.name,))
    child.start()
    child.join()
    print(memory.buf[0])
    memory.unlink()
END
printf 'Metadata-Version: 2.1\nName: squares\nVersion: 1\n' >squares-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >squares-1.dist-info/WHEEL
printf '[console_scripts]\nsquares = squares:main\n' >squares-1.dist-info/entry_points.txt
touch squares-1.dist-info/RECORD
python3 -m zipfile -c ../squares-1-py3-none-any.whl ./*
cd ../..
env/bin/pip install --no-index --find-links project squares
[ "$(env/bin/squares)" = 7 ]
