"""Failures that users are known to meet, each with its likely cause and its fix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    name: str
    # A regular expression for how engines, drivers and frameworks each word it.
    signs: str
    cause: str
    fix: str
    # A GPU build prints these on a CPU too, where they mean nothing.
    needs_gpu: bool = False
    # Faults of which this may be a mere symptom. One of them in the log is taken instead.
    symptom_of: tuple[str, ...] = ()


_ANOTHER_STACK = (
    "`dlmarks audit` shows what the image has code for, and `dlmarks plan` which other stacks "
    "fit; choose one with --stack"
)
_BROKEN_CUDNN = ("mixed-cudnn", "cudnn-version", "no-nvrtc")
CDI_FIX = "as root, run `nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`"

# The first that fits is taken, so a cause stands before its symptoms.
FAULTS = (
    Fault(
        "gpu-lost",
        r"GPU is lost|fallen off the bus|GPU requires (reset|restart)|Xid\b.*\b79\b"
        r"|Unable to determine the device handle",
        "the GPU has dropped off the PCIe bus: often its power supply, a riser or cable, or heat",
        "look for Xid errors in `dmesg`, reboot, and resume the run with the same --out",
    ),
    Fault(
        "container-lost-gpu",
        r"Failed to initialize NVML: Unknown Error",
        "a running container has lost its GPU, as when systemd manages its cgroup and reloads",
        "start the container again, and resume the run with the same --out; "
        "docs/troubleshooting.md links to lasting remedies for the administrator",
    ),
    Fault(
        "memory-errors",
        r"ECC_?Uncorrectable|uncorrectable ECC",
        "the GPU's memory has errors",
        "show `nvidia-smi -q -d ECC,ROW_REMAPPER` to the node's administrator",
    ),
    Fault(
        "foreign-torchvision",
        r"operator torchvision::\w+ does not exist",
        "this torchvision was compiled against another build of PyTorch",
        "install the torchvision that comes from the same place as your PyTorch, in the image or "
        "environment itself",
    ),
    Fault(
        "shared-memory",
        r"shared memory segment|insufficient shared memory|/dev/shm\S*.*No space",
        "/dev/shm is too small or full",
        "free some of it; a container that you start yourself needs --shm-size or --ipc=host",
    ),
    Fault(
        "disk-full",
        r"No space left on device|Disk quota exceeded",
        "the disk is full, or your quota is used up",
        "free some space, or set DLMARKS_HOME to a larger file system that is not in memory",
    ),
    Fault(
        "thread-limit",
        r"pthread_create failed.*Resource temporarily unavailable",
        "your limit on processes and threads is reached, as on a login node",
        "give fewer --threads, raise `ulimit -u`, or run on a compute node",
    ),
    Fault(
        "old-seccomp",
        r"pthread_create failed.*Operation not permitted",
        "most often, an old engine's seccomp profile refuses clone3, with which glibc 2.34 and "
        "later start threads",
        "update Docker or Podman, or use --runtime apptainer",
    ),
    Fault(
        "cpu-instructions",
        # Not TensorFlow's harmless notice that it "wasn't compiled to use" some.
        r"was compiled to use \S+ instructions, but|was built using \S+ instructions, which",
        "the CPU lacks instructions that this build needs, or a virtual machine hides them",
        "pass the host's CPU features to the virtual machine, or use another framework or CPU",
    ),
    Fault(
        "host-glibc",
        r"GLIBC(XX)?_[\d.]+' not found",
        "a library, often one that --nv brings from the host, needs a newer glibc than the image's",
        "use a base as new as the host, such as --base debian:trixie-slim, or --runtime native",
    ),
    Fault(
        "fakeroot-command",
        r"starting the .faked. daemon|libfakeroot\S* .*cannot be preloaded",
        "the host's fakeroot does not run inside the image",
        "build with `apptainer build --ignore-fakeroot-command`, or with `dlmarks build`",
    ),
    Fault(
        "nvccli-setuid",
        r"nvidia-container-cli.* not allowed in setuid mode",
        "the site has --nv use nvidia-container-cli, which a setuid engine refuses",
        "set APPTAINER_USERNS or SINGULARITY_USERNS to 1, or ask the site to turn that off",
    ),
    Fault(
        "no-subuid",
        # Not every mention of /etc/subuid: Apptainer makes one in each build that needs no entry.
        r"could not (use fakeroot|open /etc/sub[ug]id)|no (valid )?mapping entry|insufficient UIDs",
        "this engine needs an entry for you in /etc/subuid and /etc/subgid",
        "ask for one, or let dlmarks build with Apptainer or SingularityCE, which then need none",
    ),
    Fault(
        "no-toolkit",
        r"could not select device driver|discover GPU vendor|unknown or invalid runtime name",
        "the NVIDIA Container Toolkit is not installed, the daemon has not been restarted since, "
        "or Docker is the snap, which cannot reach it",
        "install nvidia-container-toolkit and restart Docker, replace a snap Docker with the "
        "distribution's, or use --runtime apptainer",
    ),
    Fault(
        "image-needs-driver",
        r"unsatisfied condition: cuda\s*>=",
        "the image asks for a newer CUDA than the host's driver has",
        "update the driver, or use an image or --base with an older CUDA or none",
    ),
    Fault(
        "no-cdi",
        r"unresolvable CDI devices|stat nvidia\.com/gpu",
        "no CDI specification lists this GPU, or Podman is older than 4.1",
        CDI_FIX,
    ),
    Fault(
        "stale-cdi",
        r"(cannot stat|failed to stat|error stat'ing|fulfil mount request|error mounting).*"
        r"(libcuda|lib\w*nvidia|libnvcuvid|libnvoptix|/dev/nvidia|/nvidia/)",
        "the CDI specification dates from before a driver update",
        CDI_FIX,
    ),
    Fault(
        "driver-mismatch",
        r"Driver/library version mismatch|RM version mismatch|SYSTEM_DRIVER_MISMATCH|Error 80[34]\b"
        r"|COMPAT_NOT_SUPPORTED",
        "the driver's libraries and its kernel module differ, as after an update with no reboot",
        "reboot; if it persists, remove any libcuda or cuda-compat from the base image",
    ),
    Fault(
        "driver-not-loaded",
        r"Driver Not Loaded|couldn't communicate with the NVIDIA driver",
        "the NVIDIA kernel module is not loaded, or this node has no GPU",
        "run `nvidia-modprobe` or reboot; after a kernel update, rebuild the module",
    ),
    Fault(
        "fabric-manager",
        r"SYSTEM_NOT_READY|Error 802\b",
        "NVSwitch is not set up",
        "start nvidia-fabricmanager, in the driver's version",
    ),
    Fault(
        "old-driver",
        r"driver version is insufficient|driver on your system is too old|Insufficient_?Driver",
        "the driver is older than this CUDA needs",
        "leave the choice of stack to dlmarks, ask for an older CUDA with --cuda, or update the "
        "driver",
        needs_gpu=True,
    ),
    Fault(
        "no-uvm",
        r"CUDA unknown error|cuInit\b.*CUDA_ERROR_UNKNOWN",
        "often /dev/nvidia-uvm is missing, since nothing has loaded that module after a boot, or "
        "it is stuck after a suspend",
        "on the host, run `nvidia-modprobe -u -c=0`, or reload nvidia_uvm",
        needs_gpu=True,
    ),
    Fault(
        "gpu-busy",
        r"busy or unavailable|DEVICES?_?UNAVAILABLE",
        "another process holds the GPU in exclusive mode",
        "wait for it or use another GPU; `nvidia-smi` lists it",
        needs_gpu=True,
    ),
    Fault(
        "no-kernel",
        r"no kernel image|NoKernelImage|NO_BINARY_FOR_GPU|invalid device function"
        r"|is not compatible with the current PyTorch",
        "this stack has no code for the GPU",
        _ANOTHER_STACK,
    ),
    Fault(
        "ptx",
        r"INVALID_?PTX|UNSUPPORTED_?PTX|PTX JIT compilation failed|unsupported toolchain",
        "this stack has only PTX for the GPU, and the driver cannot compile it",
        "update the driver, or bring a build made for this GPU with --stack FILE or --python",
    ),
    Fault(
        "mixed-cudnn",
        r"libcudnn\S*: undefined symbol|undefined symbol: \S+ version libcudnn",
        "parts of two cuDNN versions are loaded together, the system's and the framework's",
        "take the system's cuDNN off LD_LIBRARY_PATH, or out of the base image",
    ),
    Fault(
        "cudnn-version",
        r"Loaded runtime CuDNN library: \S+ but source was compiled|cuDNN version incompatibility",
        "the cuDNN that was loaded is not the version that the framework was built for",
        "take the other cuDNN off LD_LIBRARY_PATH, or install the version that it was built for",
    ),
    Fault(
        "old-nvjitlink",
        r"undefined symbol: _*nvJitLink",
        "an older CUDA's libnvJitLink is found before the one that came with the framework",
        "take the other CUDA off LD_LIBRARY_PATH, or unload its module",
    ),
    Fault(
        "no-nvrtc",
        r"libnvrtc\.so: cannot open|libcudnn.*libnvrtc\.so[.\d]*: cannot open",
        "cuDNN aborts when it cannot load NVRTC, which some releases want as plain libnvrtc.so",
        "add this CUDA's nvidia-cuda-nvrtc wheel to the stack, and link libnvrtc.so to its "
        "library in a folder on LD_LIBRARY_PATH",
        needs_gpu=True,
    ),
    Fault(
        "no-libdevice",
        r"libdevice not found at",
        "XLA cannot find CUDA's nvvm/libdevice folder",
        "install CUDA's nvcc package, and set XLA_FLAGS=--xla_gpu_cuda_data_dir to the folder "
        "that holds nvvm",
        needs_gpu=True,
    ),
    Fault(
        "cudnn-start",
        r"Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
        "most often, too little GPU memory is left for cuDNN to start, since TensorFlow has "
        "reserved nearly all of it",
        "look for other processes on the GPU with `nvidia-smi`, and set "
        "TF_FORCE_GPU_ALLOW_GROWTH=true under `environment:` in a stack file, or for --python",
        needs_gpu=True,
        symptom_of=_BROKEN_CUDNN,
    ),
    Fault(
        "cudnn",
        r"CUDNN_STATUS_(EXECUTION_FAILED|\w*ARCH_MISMATCH)",
        "cuDNN may have no code for the GPU; from 9.11 on it has none before Turing",
        f"before Turing, use --cudnn 9.10; {_ANOTHER_STACK}",
        needs_gpu=True,
        symptom_of=_BROKEN_CUDNN,
    ),
    Fault(
        "no-algorithm",
        r"unable to find an engine|Unable to find a valid cuDNN algorithm"
        r"|All algorithms tried for .* failed",
        "none of cuDNN's algorithms could run: sometimes too little GPU memory is left for them, "
        "and sometimes this cuDNN has no code for the GPU",
        "try a smaller --batch, and look for other processes with `nvidia-smi`; if a small batch "
        f"fails too, use --cudnn 9.10 before Turing; {_ANOTHER_STACK}",
        needs_gpu=True,
        symptom_of=_BROKEN_CUDNN,
    ),
    Fault(
        "triton",
        r"too old to be supported by the triton|Triton only supports",
        "torch.compile needs compute capability 7.0 or later",
        "use --mode standard",
    ),
    Fault(
        "no-compiler",
        r"Failed to find C compiler|No working C\+\+ compiler|Python\.h: No such file",
        "compiling needs a C compiler and Python's headers inside the image",
        "add gcc and gxx to `conda:` in a stack file of your own",
    ),
    Fault(
        "mig-id",
        r"invalid literal for int\(\).*'(MIG|GPU)-",
        "a program takes CUDA_VISIBLE_DEVICES for numbers, but it holds a UUID",
        "treat its entries as text; inside a case the GPU is always CUDA device 0",
    ),
    Fault(
        "unknown-user",
        r"getpwuid\(\): uid not found|No username set in the environment",
        "your user id has no name inside the image",
        "set USER and HOME in the container, as dlmarks does by itself",
    ),
    Fault(
        "no-driver-library",
        r"libcuda\.so[.\d]*'?[:;] .*cannot open|Found no NVIDIA driver",
        "the engine did not bring the host's driver into the container",
        "run `dlmarks doctor`; for Apptainer, libcuda.so.1 must be in `ldconfig -p`",
        needs_gpu=True,
    ),
    Fault(
        "no-device",
        r"No CUDA GPUs are available|CUDA_ERROR_NO_DEVICE|no CUDA-capable device",
        "CUDA cannot see the GPU that was asked for",
        "leave CUDA_VISIBLE_DEVICES as the scheduler sets it, and run `dlmarks doctor`",
        needs_gpu=True,
    ),
    Fault(
        "cpu-build",
        r"CUDA-enabled jaxlib is not installed|not compiled with CUDA|Backend 'cuda' is not in",
        "this build of the framework has no CUDA",
        "use a GPU stack, or install the framework's CUDA build for --python",
        needs_gpu=True,
    ),
    Fault(
        "missing-library",
        r"Could not load dynamic library 'libcu|Skipping registering GPU|Cannot dlopen some GPU"
        r"|libcu\w+\.so[.\d]*: cannot open",
        "the framework cannot load one of CUDA's libraries",
        "use a shipped stack; in your own, put every nvidia/*/lib folder on LD_LIBRARY_PATH",
        needs_gpu=True,
    ),
)


def diagnose(*texts: str, on_gpu: bool = True) -> Fault | None:
    """The fault that the first telling text shows. Give the error before the whole log."""
    candidates = [fault for fault in FAULTS if on_gpu or not fault.needs_gpu]
    fault = _first_shown(texts, candidates)
    deeper = [each for each in candidates if fault and each.name in fault.symptom_of]
    return _first_shown(texts, deeper) or fault


def _first_shown(texts: Sequence[str], faults: Sequence[Fault]) -> Fault | None:
    found = (f for text in texts for f in faults if re.search(f.signs, text, re.IGNORECASE))
    return next(found, None)


def fault_named(name: str) -> Fault:
    return next(fault for fault in FAULTS if fault.name == name)
