"""Whether a file is open for writing. Only Linux can tell; elsewhere, only a file's age does."""

import os
import signal
import sys

if sys.platform == "linux":
    import fcntl

    def has_writer(descriptor: int) -> bool:
        """A read lease is granted only on a file that nobody has open for writing."""
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # A broken lease must not end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError) and _leases_are_local(descriptor)
        return False

    def _leases_are_local(descriptor: int) -> bool:
        """Network file systems refuse leases whether or not there is a writer."""
        device = os.fstat(descriptor).st_dev
        with open("/proc/self/mountinfo") as mounts:
            wanted = f"{os.major(device)}:{os.minor(device)}"
            kinds = [line.partition(" - ")[2].split()[0] for line in mounts if line.split()[2] == wanted]
        return not any(kind.startswith(("nfs", "cifs", "smb")) for kind in kinds)

else:

    def has_writer(descriptor: int) -> bool:
        return False
