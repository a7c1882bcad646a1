"""A throwaway microVM for each command: QEMU's microvm machine, with Debian's cloud kernel and no network device."""
import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import bundle

TOOLS = {"qemu-system-x86_64": "qemu-system-x86", "busybox": "busybox-static", "depmod": "kmod", "cpio": "cpio", "mke2fs": "e2fsprogs"}
# Only a hypervisor that emulates the guest's kernel takes longer, and its times would say nothing about microVMs.
BOOT_SECONDS = 20
RUN_SECONDS = 110

UNPACK_KERNEL = r"""
    apt-get -qq -o APT::Sandbox::User=root download "$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: //p')"
    dpkg-deb -x ./*.deb kernel
    [ -e kernel/lib ] || ln -s usr/lib kernel/lib
    release=$(ls kernel/lib/modules)
    depmod -b kernel "$release"
    mv kernel/boot/vmlinuz-* vmlinuz
    mkdir initrd initrd/bin initrd/dev initrd/disk
    cp "$(command -v busybox)" initrd/bin
    for module in $(modprobe -d kernel -S "$release" --show-depends -a virtio_mmio virtio_blk virtio_console | awk '$1 == "insmod" && !seen[$2]++ {print $2}'); do
        cp "$module" initrd
        basename "$module"
    done >initrd/modules
"""
# The serial port has the kernel's messages and the status. The command's streams are the virtio console.
INIT = """#!/bin/busybox sh
(set -e; {script})
echo "status $?"
busybox reboot -f
"""
ENTER = """
    busybox mount -t devtmpfs dev /dev
    for module in $(busybox cat /modules); do busybox insmod "/$module"; done
    until [ -e /dev/vda ] && { true </dev/hvc0; } 2>/dev/null; do busybox usleep 1000; done
    busybox mount -t ext4 -o nobarrier /dev/vda /disk
    busybox mount -t proc proc /disk/proc
    busybox mount --bind /dev /disk/dev
    busybox cp -r /yardstick /disk
    busybox ip link set lo up
    exec </dev/hvc0 >/dev/hvc0
    busybox stty -opost -echo
"""
# A terminal has no end but Ctrl-D. QEMU's own status is 0 however the guest ends.
WRAPPER = r"""{ cat; printf '\4'; } | "$@" && grep -q '^status 0' "$0" || { tail -n 3 "$0" >&2; exit 1; }"""


class Unavailable(Exception):
    """No microVM can be measured on this host."""


class MicroVM:
    def __init__(self, folder, rootfs, tools, emulate):
        """Prepares a kernel and a disk in folder, if a guest can boot."""
        self.folder = folder
        self.processor = ["-accel", "tcg,thread=single", "-cpu", "max"] if emulate else ["-accel", "kvm", "-cpu", "host"]
        # Without KVM's clock, this machine has nothing to calibrate the time stamp counter against.
        self.parameters = "console=ttyS0 quiet panic=-1 reboot=t" + (" tsc_early_khz=2500000" if emulate else "")
        if not emulate and not os.access("/dev/kvm", os.W_OK):
            raise Unavailable("this host has no /dev/kvm")
        if missing := [package for tool, package in TOOLS.items() if not shutil.which(tool)]:
            raise Unavailable(f"it needs apt-get install {' '.join(missing)}")
        if subprocess.run(["sh", "-ec", UNPACK_KERNEL], cwd=folder).returncode:
            raise Unavailable("Debian's linux-image-cloud-amd64 could not be unpacked")
        shutil.copytree(tools, folder / "initrd/yardstick")
        seconds = RUN_SECONDS if emulate else BOOT_SECONDS
        with self.boot("true", seconds) as command:
            if subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
                raise Unavailable(f"Linux did not boot {'on the emulator' if emulate else 'under KVM'} within {seconds} seconds")
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", "-d", rootfs, folder / "disk", "4G"], check=True, stdout=subprocess.DEVNULL)

    @contextlib.contextmanager
    def boot(self, script, seconds, *devices):
        with tempfile.TemporaryDirectory(dir=self.folder) as own:
            init = self.folder / "initrd/init"
            init.write_text(INIT.format(script=script))
            init.chmod(0o755)
            subprocess.run(["sh", "-ec", 'find . | cpio --quiet -o -H newc >"$0"', f"{own}/initrd"], cwd=init.parent, check=True)
            yield ["sh", "-c", WRAPPER, f"{own}/console", "timeout", "--foreground", "--signal=KILL", str(seconds),
                   "qemu-system-x86_64", "-M", "microvm", *self.processor, "-smp", str(len(os.sched_getaffinity(0))), "-m", "512M",
                   "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", f"file:{own}/console", *devices,
                   "-kernel", self.folder / "vmlinuz", "-initrd", f"{own}/initrd", "-append", self.parameters]

    def container(self, args):
        """Yields the command that runs args in a new guest, whose writes are thrown away."""
        command = shlex.join(["busybox", "chroot", "/disk", "/usr/bin/env", "-i", *bundle.spec(args)["process"]["env"], *args])
        return self.boot(ENTER + command, RUN_SECONDS,
                         "-drive", f"id=disk,if=none,format=raw,snapshot=on,file={self.folder}/disk", "-device", "virtio-blk-device,drive=disk",
                         "-chardev", "stdio,id=streams", "-device", "virtio-serial-device", "-device", "virtconsole,chardev=streams")
