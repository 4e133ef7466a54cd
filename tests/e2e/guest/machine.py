"""The guest, as a QEMU process. It can reach the API server, and nothing else."""

import os
import re
import socket
import uuid
from contextlib import chdir
from pathlib import Path

from maar.local.children import LOOPBACK, reserve_port

API_SERVER = "10.0.2.100"
"""Where the guest sees it, on QEMU's user network."""

PROGRAMS = ("qemu-system-x86", "qemu-system-data", "seabios", "socat")

_KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet panic=1 systemd.unit=node.target net.ifnames=0 "
    # For speed under emulation.
    "mitigations=off apparmor=0 audit=0 nokaslr norandmaps init_on_alloc=0 "
    "systemd.mask=systemd-udev-trigger.service"
)
_COMMAND_SECONDS = 300
# QEMU would send what it logs into the connection.
_SOCAT = ("socat", "-lf", os.devnull)


def choose_accelerator():
    # A KVM without the processor's help, such as PVM, boots only kernels that were built for it.
    has_hardware = {"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split())
    has_kvm = has_hardware and os.access("/dev/kvm", os.R_OK | os.W_OK)
    return os.environ.get("E2E_ACCEL") or ("kvm" if has_kvm else "tcg")


class Machine:
    """`folder` is private. It has the files `kernel`, `initramfs` and `disk`, and the sockets."""

    def __init__(self, children, folder):
        self._children = children
        self._folder = folder
        self._proxy_port = reserve_port()
        self.tunnel = folder / "tunnel"
        """Leads to an HTTP proxy in the guest, as Konnectivity's socket does."""

    def boot(self, unpacked, programs, *, api_port):
        options = {"environment": programs, "directory": self._folder}
        relay = ["UNIX-LISTEN:tunnel,fork", f"TCP:{LOOPBACK}:{self._proxy_port},nodelay"]
        self._children.start("tunnel", [*_SOCAT, *relay], **options)
        api = f"TCP:{LOOPBACK}:{api_port}"
        network = [
            "user,id=net,restrict=on,ipv6=off",
            f"hostfwd=tcp:{LOOPBACK}:{self._proxy_port}-:8888",
            f"guestfwd=tcp:{API_SERVER}:{api_port}-cmd:{' '.join(_SOCAT)} - {api}",
        ]
        accelerator = choose_accelerator()
        # Emulating newer instructions is slower than doing without them.
        processor = "host" if accelerator == "kvm" else "Nehalem"
        command = [
            *("qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none"),
            *("-L", unpacked / "usr/share/qemu", "-L", unpacked / "usr/share/seabios"),
            *("-accel", accelerator, "-cpu", processor, "-smp", "2", "-m", "5G"),
            *("-kernel", "kernel", "-initrd", "initramfs", "-append", _KERNEL_ARGUMENTS),
            *("-drive", "file=disk,if=virtio,format=raw,cache=unsafe"),
            *("-serial", "file:/dev/stdout", "-serial", "unix:shell,server=on,wait=off"),
            *("-netdev", ",".join(network), "-device", "virtio-net-pci,netdev=net,romfile="),
            *("-device", "virtio-rng-pci"),
        ]
        self._children.start("qemu", command, **options)

    def run(self, command):
        """The output of a one-line shell command, run as root in the guest. It must succeed."""
        output, exit_code = self._send(command)
        assert exit_code == 0, f"`{command}` ended with {exit_code}: {output}"
        return output

    def _send(self, command):
        """Returns its output and its exit code, which is None if the guest went off first."""
        request = uuid.uuid4().hex
        with socket.socket(socket.AF_UNIX) as port:
            port.settimeout(_COMMAND_SECONDS)
            # Relative, because a socket's path can have only 107 bytes.
            with chdir(self._folder):
                port.connect("shell")
            port.sendall(f"{request} {command}\n".encode())
            output = ""
            for line in port.makefile(errors="replace"):
                if end := re.search(rf"{request} (\d+)$", line):
                    return output + line[: end.start()], int(end[1])
                output += line
        return output, None

    def shut_down(self):
        """Gracefully, as when a cloud takes a spot node back. Returns once it is off."""
        self._send("systemctl poweroff")
        qemu = self._children["qemu"]
        self._children.wait_for("the guest to power off", lambda: not qemu.running)
        qemu.stop()

    def power_on(self):
        self._children["qemu"].start()
