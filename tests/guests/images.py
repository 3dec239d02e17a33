"""Builds the kernel and the disks of a Debian 12 guest, with this machine's apt and pip settings.

Packages are downloaded and unpacked, never installed, so this needs no root and changes nothing
outside the folders that it is given.
"""

import getpass
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SUITES = ("bookworm", "bookworm-updates", "bookworm-security")
PACKAGES = ("?essential", "usr-is-merged", "g++", "gfortran", "make", "mawk", "procps", "python3")
TEST_LIBRARIES = ("hypothesis", "pytest")
PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}
# What the kernel needs to mount the disks, in the order of loading. It may have some built in.
MODULES = (
    *("virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci"),
    *("virtio_blk", "crc16", "crc32c_generic", "mbcache", "jbd2", "ext4"),
)
# What the packages' installation scripts would have linked.
ALTERNATIVES = {"awk": "mawk", "c++": "g++", "cc": "gcc", "which": "which.debianutils"}
PROJECT = "/home/user/ctview"  # in the guest
PROJECT_FILES = ("ctview", "parsers", "pyproject.toml", "samples", "tests", "tui")
DEBIAN_PYTHON = "/usr/bin/python3.11"


class GuestError(Exception):
    """A guest cannot be built or started."""


def tool(name):
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
    if found := shutil.which(name, path=path):
        return found
    raise GuestError(f"{name} is not installed; .ci/run names the packages that the guests need")


def run(program, *arguments, **settings):
    """Returns a command's output."""
    command = [tool(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, **settings)
    if done.returncode:
        raise GuestError(f"{' '.join(command)} failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def system_image(architecture, cache):
    """Returns a folder with `kernel`, `initrd` and `disk`, which is built unless it is current."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    libraries = [*project["dependencies"], *TEST_LIBRARIES]
    recipe = [Path(__file__).read_text(), (HERE / "init.sh").read_text(), *libraries]
    digest = hashlib.sha256("\n".join(recipe).encode()).hexdigest()[:12]
    image = cache / f"{architecture}-{digest}"
    if image.exists():
        return image
    for outdated in cache.glob(f"{architecture}-*"):
        shutil.rmtree(outdated)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        scratch = Path(folder)
        root, built = scratch / "root", scratch / "built"
        built.mkdir()
        _download(architecture, scratch)
        _make_boot_files(scratch, built)
        _unpack_system(scratch / "apt/archives", root)
        _add_libraries(architecture, libraries, root)
        _make_disk(root, built / "disk", "3G")
        built.rename(image)
    return image


def project_disk(scratch):
    """Returns a disk with a copy of the working tree's source and tests."""
    copy, disk = scratch / "project", scratch / "project.disk"
    copy.mkdir()
    run("cp", "-a", *PROJECT_FILES, copy, cwd=ROOT)
    _compile_python(copy / "ctview", copy / "parsers", copy / "tui")
    run("chmod", "-R", "a+rX", copy)
    _make_disk(copy, disk, "1G")
    return disk


def _download(architecture, scratch):
    """Downloads with a private apt state, in which no package is installed."""
    apt = scratch / "apt"
    for name in ("lists/partial", "archives/partial", "empty"):
        (apt / name).mkdir(parents=True)
    (apt / "status").touch()
    (apt / "sources.list").write_text(_debian_sources())
    (apt / "apt.conf").write_text(f"""
        #clear APT::Update;
        #clear DPkg;
        #clear APT::Architectures;
        APT::Architecture "{architecture}";
        APT::Architectures {{ "{architecture}"; }};
        APT::Install-Recommends "false";
        APT::Sandbox::User "{getpass.getuser()}";
        Acquire::Languages "none";
        Acquire::GzipIndexes "false";
        Dir::Cache "{apt}";
        Dir::Cache::pkgcache "pkgcache.bin";
        Dir::State "{apt}";
        Dir::State::status "{apt}/status";
        Dir::Etc::sourcelist "{apt}/sources.list";
        Dir::Etc::sourceparts "{apt}/empty";
    """)
    options = ("-c", apt / "apt.conf", "-qq")
    run("apt-get", *options, "--error-on=any", "update")
    run("apt-get", *options, "--download-only", "install", *PACKAGES)
    needs = run("apt-cache", *options, "depends", f"linux-image-{architecture}").decode()
    (kernel,) = re.findall(r"Depends: (linux-image-\S+)", needs)
    run("apt-get", *options, "download", kernel, "busybox-static", cwd=scratch)


def _debian_sources():
    form = "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"
    listed = run("apt-get", "indextargets", "--no-release-info", "--format", form).decode()
    wanted = tuple(f" {suite} main" for suite in SUITES)
    sources = sorted({line for line in listed.splitlines() if line.endswith(wanted)})
    if not sources:
        raise GuestError("apt has no source for Debian 12 (bookworm), which the guests are made of")
    return "\n".join(sources) + "\n"


def _unpack(package, folder, *selection):
    folder.mkdir(exist_ok=True)
    archive = run("dpkg-deb", "--fsys-tarfile", package)
    run("tar", "-xp", "--keep-directory-symlink", "-C", folder, *selection, input=archive)


def _make_boot_files(scratch, built):
    unpacked, initrd = scratch / "boot", scratch / "initrd"
    for package in scratch.glob("*.deb"):
        _unpack(package, unpacked)
    (kernel,) = unpacked.glob("boot/vmlinuz-*")
    kernel.rename(built / "kernel")
    (initrd / "modules").mkdir(parents=True)
    shutil.copy(unpacked / "bin/busybox", initrd)
    shutil.copy(HERE / "init.sh", initrd / "init")
    (initrd / "init").chmod(0o755)
    modules = {path.stem: path for path in unpacked.rglob("*.ko")}
    for position, name in enumerate(MODULES):
        if name in modules:
            shutil.copy(modules[name], initrd / f"modules/{position:02}-{name}.ko")
    names = "\n".join(str(path.relative_to(initrd)) for path in sorted(initrd.rglob("*")))
    archive = run("cpio", "-o", "-H", "newc", "-R", "0:0", input=names.encode(), cwd=initrd)
    (built / "initrd").write_bytes(archive)


def _unpack_system(archives, root):
    for name in ("bin", "lib", "lib64", "sbin"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    unused = [f"--exclude=./usr/share/{name}" for name in ("doc", "info", "locale", "man")]
    for package in sorted(archives.glob("*.deb")):
        _unpack(package, root, *unused)
    for name, target in ALTERNATIVES.items():
        (root / "usr/bin" / name).symlink_to(target)
    users = "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n"
    (root / "etc/passwd").write_text(users)
    (root / "etc/group").write_text("root:x:0:\nuser:x:1000:\n")


def _add_libraries(architecture, libraries, root):
    target = root / "usr/local/lib/python3.11/dist-packages"
    options = ["--no-compile", "--only-binary=:all:", "--python-version=3.11", "--target", target]
    for glibc in range(17, 37):  # up to Debian 12's
        options.append(f"--platform=manylinux_2_{glibc}_{PROCESSORS[architecture]}")
    options.append(f"--platform=manylinux2014_{PROCESSORS[architecture]}")
    run(sys.executable, "-m", "pip", "install", *options, *libraries)
    (target / "ctview.pth").write_text(f"{PROJECT}\n")
    _compile_python(root / "usr/lib/python3.11", target)


def _compile_python(*folders):
    """Compiles on this machine, because the emulator would take many times as long."""
    options = ("-q", "-f", "-x", "/tests/", "--invalidation-mode=unchecked-hash")
    run(DEBIAN_PYTHON, "-m", "compileall", *options, *folders)


def _make_disk(folder, disk, size):
    run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", folder, disk, size)
